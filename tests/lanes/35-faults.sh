# shellcheck shell=bash disable=SC2034
ABOUT='claim cycles under API faults, kills and a restart of the API server; tests/soak runs the long version'
PACKAGES=(harness drive)

lane_run() {
    local status=0
    need_disks || return 0
    need_kubernetes && build_install "$SCRATCH/installed" || return
    "$ROOT/tests/soak" --cycles 48 | tee "$SCRATCH/soak.tap"
    status=${PIPESTATUS[0]}
    record_tap soak "$SCRATCH/soak.tap" "$status"
}
