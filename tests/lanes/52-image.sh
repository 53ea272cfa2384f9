# shellcheck shell=bash disable=SC2034
ABOUT='the container image, and the recipes that extend it'
PACKAGES=(harness)

lane_run() {
    need_disks || return 0
    need_kubernetes && build_install "$SCRATCH/installed" && bats_run "$ROOT/tests/image"
}
