# shellcheck shell=bash disable=SC2034
ABOUT='the installed program, on loop disks and a real control plane'
PACKAGES=(harness)

lane_run() {
    need_disks || return 0
    need_kubernetes && build_install "$SCRATCH/installed" && bats_run "$ROOT/tests/e2e"
}
