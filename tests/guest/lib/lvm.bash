# shellcheck shell=bash disable=SC2016,SC2153 # scripts for the guest to expand, and variables of the harness
# For tests of LVM pools. $CLASS is a dynamic StorageClass, and sizes are in MiB.

# shellcheck source=tests/lib/dynamic.bash
source "${BASH_SOURCE[0]%/*}/../../lib/dynamic.bash"
# shellcheck source=tests/guest/lib/guest.bash
source "${BASH_SOURCE[0]%/*}/guest.bash"

setup() {
    guest_test_begin && unit_install && node_create "$NODE" && class_create_dynamic "$CLASS" "allowVolumeExpansion: true"
}

# lvm_disks SIZE NAME...: disks that have that much room for volumes.
lvm_disks() {
    local name
    for name in "${@:2}"; do GUEST_DISK_SIZE=$(($1 + 8))M guest_disk_plug "$name" scsi || return; done
}

# lvm_class [LINE...]: $CLASS takes the disks whose serial is one letter.
lvm_class() { unit_class 'provisioning: LVM' "deviceSelector: {serials: ['?'], settleTime: 0s}" "$@"; }

# disk_soil NAME: writes "leftover" over all extents of a disk that has no volume yet.
disk_soil() {
    guest_sh "disk=$(guest_disk_link "$1")"'; head -c $(($(blockdev --getsize64 $disk) - (8 << 20))) < <(yes leftover) |
        dd of=$disk bs=1M seek=4 iflag=fullblock oflag=direct status=none'
}

# disks_have TEXT NAME...
disks_have() {
    local name
    for name in "${@:2}"; do ! grep -qaF "$1" "$(guest_disk_file "$name")" || return 0; done
    return 1
}

# disk_throttle NAME BYTES-A-SECOND: of its reads, until the next boot. 0 for no limit.
disk_throttle() {
    qmp block_set_io_throttle "{\"id\": \"$1\", \"bps\": 0, \"bps_rd\": $2, \"bps_wr\": 0, \"iops\": 0, \"iops_rd\": 0, \"iops_wr\": 0}" >/dev/null
}

claim_device() {
    local pv
    pv=$(claim_volume "$1") && pv_path "$pv"
}

# claim_fill NAME: writes "NAME-data" all over its volume.
claim_fill() { guest_fill "$(claim_device "$1")" "$1-data"; }

# claim_holds NAME SIZE: that much of it is as claim_fill left it, and the rest is zeros.
claim_holds() {
    guest_sh "device=$(claim_device "$1") size=$(($2 << 20)) marker=$1-data"'; test -b "$device"
        cmp <(dd if=$device bs=1M iflag=direct status=none) \
            <(head -c $size < <(yes $marker); head -c $(($(blockdev --getsize64 $device) - size)) /dev/zero)'
}

# claim_disks NAME: the serials of the disks under its volume.
claim_disks() {
    guest_sh "lsblk --inverse --list --noheadings --output SERIAL \$(realpath $(claim_device "$1"))" | sort -u | xargs
}

# writer_start NAME: rewrites the volume with what it holds, again and again, until writer_stop.
writer_start() {
    guest systemd-run --quiet --unit test-writer bash -ec "while :; do
        yes $1-data | dd of=$(claim_device "$1") bs=64K count=64 iflag=fullblock oflag=direct conv=nocreat status=none; sleep 0.5; done"
}

# Fails if a write has.
writer_stop() { guest_sh 'systemctl is-active --quiet test-writer; systemctl stop test-writer'; }

lvm_volumes() { guest lvs --noheadings --options lv_name </dev/null | xargs; }
wait_no_volumes() { wait_status 'all(.volumes[]; .pool and .pool.volumes == 0)' && equal "$(lvm_volumes)" ''; }
wait_uptime() { wait_for guest awk "{ exit \$1 < $1 }" /proc/uptime; }

# Leaves only the disks.
lose_machine() {
    guest_sh 'systemctl stop localvol; rm -r /var/lib/localvol /dev/localvol; udevadm settle; vgchange --activate n --select "vg_name != theirs"' &&
        api DELETE "$NODES/$NODE" >/dev/null
}

# take_over OLD-NODE [FLAG...]: from this machine, which has the administrator's credentials.
take_over() { "$LOCALVOL" takeover "$@" --yes --timeout 3m --state-dir "$GUEST_DIR" --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig"; }

move_to_new_node() { lose_machine && NODE=$NODE-b && node_create && unit_start && take_over "${NODE%-b}"; }
