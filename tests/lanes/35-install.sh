# shellcheck shell=bash disable=SC2034
ABOUT='the chart, the manifests and the admission policy, on a real control plane'
PACKAGES=(harness)

lane_run() {
    need_disks || return 0
    need_kubernetes && helm_find && build_install "$SCRATCH/installed" && bats_run "$ROOT/tests/install"
}
