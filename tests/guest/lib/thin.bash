# shellcheck shell=bash disable=SC2016 # scripts for the guest to expand
# For tests of thin pools, on top of those for LVM pools. The controller runs on this machine.

# shellcheck source=tests/guest/lib/lvm.bash
source "${BASH_SOURCE[0]%/*}/lvm.bash"
# shellcheck source=tests/lib/snapshots.bash
source "${BASH_SOURCE[0]%/*}/../../lib/snapshots.bash"

# thin_start [LINE...]: $CLASS takes the disks whose serial is one letter.
thin_start() {
    unit_class 'provisioning: Thin' "deviceSelector: {serials: ['?'], settleTime: 0s}" "$@" && thin_run
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 20 "$(controller_dir)"/agent.log || true
    guest_test_end
}

thin_run() { guest cat /etc/localvol/discovery.yaml >"$CONFIG" && controller_start && unit_start; }

claim_device() {
    local pv
    pv=$(claim_volume "$1") && echo "/dev/localvol/csi/$pv"
}

# claim_write NAME MARKER SIZE: at the start of its volume.
claim_write() {
    guest_sh "head -c $(($3 << 20)) < <(yes $2) | dd of=$(claim_device "$1") bs=1M iflag=fullblock oflag=direct conv=nocreat,fsync status=none"
}

# claim_shows NAME MARKER SIZE: that much of it has the marker, and the rest is zeros.
claim_shows() {
    guest_sh "device=$(claim_device "$1") size=$(($3 << 20))"'; test -b "$device"
        cmp <(dd if=$device bs=1M iflag=direct status=none) \
            <(head -c $size < <(yes '"$2"'); head -c $(($(blockdev --getsize64 $device) - size)) /dev/zero)'
}

wait_thin() { wait_status "first(.volumes[].pool.thin // empty) | $1"; }
wait_no_pool() { wait_status 'all(.volumes[]; .pool and .pool.thin == null)' && wait_for no_logical_volumes; }
no_logical_volumes() { equal "$(guest lvs --all --noheadings --options lv_name </dev/null | xargs)" "${1:-}"; }
