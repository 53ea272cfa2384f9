#!/usr/bin/env bats
# Disks of an LVM pool that are retired, fail, are pulled and come back.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/lvm

@test "a disk is retired while its volume is written to, but only if the others have room" {
    lvm_disks 32 a
    lvm_disks 8 b
    lvm_class
    unit_start
    wait_capacity 40Mi 40Mi
    provision data Block 24Mi
    claim_fill data
    run -1 agent_command retire a --wipe --yes
    contains "$output" "lack 16 MiB"

    lvm_disks 32 c
    wait_capacity 48Mi 48Mi
    writer_start data

    # The first disk to take it is pulled in the middle of the move.
    disk_throttle a $((4 << 20))
    agent_command retire a --yes --no-wait
    wait_for guest_sh 'dmsetup ls | grep -q pvmove'
    guest_disk_unplug c
    wait_for not guest_sh 'dmsetup ls | grep -q pvmove'
    disk_throttle a 0
    wait_disk a Waiting PoolIncomplete
    claim_holds data 24
    disk_throttle a $((4 << 20))
    guest_disk_plug c
    wait_disk c Available
    writer_stop
    equal "$(claim_warnings data | jq -c '[.items[].reason]')" '[]'

    # Now the old disk is pulled. A write then fails, and does not hang.
    wait_for guest_sh 'dmsetup table | grep -q handle_errors'
    guest_disk_unplug a
    run -1 guest_sh "timeout 60 dd if=/dev/zero of=$(claim_device data) bs=4K count=1 oflag=direct conv=nocreat"
    guest_disk_plug a
    wait_for claim_holds data 24
    writer_start data

    run -0 agent_command retire a --wipe --yes
    contains "$output" "safe to pull"
    writer_stop
    guest_disk_is_zero a
    guest_disk_unplug a
    claim_holds data 24
    wait_capacity 16Mi 16Mi
    not guest_sh 'dmsetup ls | grep pvmove'
}

@test "a move that meets a read error names the volume and fails, and the sound volumes are saved" {
    # The layer between can fail a part of the disk.
    GUEST_DISK_SIZE=40M guest_disk_plug under scsi
    under=$(guest_disk_link under)
    guest_sh "dmsetup create sick --uuid mpath-sick --table '0 81920 linear $under 0'"
    spoil() { guest_sh "printf '%s\n' '0 $1 linear $under 0' '$1 8 error' '$(($1 + 8)) $((81912 - $1)) linear $under $(($1 + 8))' |
        dmsetup load sick; dmsetup resume --noudevsync --nolockfs sick"; }
    unit_class 'provisioning: LVM' \
        "deviceSelector: {deviceTypes: [mpath, disk], paths: [/dev/mapper/sick, '/dev/disk/by-id/*HARDDISK_b'], settleTime: 0s}"
    unit_start
    bad=$(provision bad Block 16Mi)
    good=$(provision good Block 8Mi)
    claim_fill bad
    claim_fill good
    lvm_disks 32 b
    wait_capacity 40Mi 40Mi

    spoil 39000
    run -1 agent_command retire /dev/mapper/sick --wipe --yes
    wait_disk under Waiting MoveFailed
    contains "$output" "$bad"
    [[ $output != *"$good"* && $output != *"safe to pull"* ]]
    equal "$(claim_disks good)" b
    claim_holds good 8

    # Now the error comes only during the copy, and the agent is slow to see it. The tenant reads no wrong bytes.
    agent_command uncordon /dev/mapper/sick
    spoil 81000
    device=$(claim_device bad)
    disk_throttle under $((2 << 20))
    agent_command retire /dev/mapper/sick --yes >"$WORK/output" 2>&1 3>&- &
    wait_for guest_sh 'dmsetup table | grep -q handle_errors'
    guest systemctl kill --kill-whom main --signal STOP localvol
    spoil 39000
    wait_for guest_sh 'dmsetup status | grep -qE "mirror .* 1 [^A]A "'
    spoil 81000
    not guest dd if="$device" of=/dev/null bs=1M skip=15 iflag=direct
    writer_start bad
    guest systemctl kill --kill-whom main --signal CONT localvol
    not wait $!
    writer_stop
    contains "$(<"$WORK/output")" "$bad"
    disk_throttle under 0
    equal "$(claim_disks bad)" under
    claim_holds bad 16
}

@test "a mirror works on when a disk is pulled under load, is rebuilt, and is wiped in both copies" {
    lvm_disks 32 a b
    lvm_class 'layout: Mirror'
    unit_start
    wait_capacity 28Mi 28Mi
    disk_soil a
    disk_soil b
    pv=$(provision data Block 8Mi)
    claim_fill data
    claim_resize data 16Mi
    wait_grown data 16Mi
    claim_holds data 8
    wait_uptime 90

    writer_start data
    guest_disk_unplug a
    wait_event data '.message | contains("degraded")'
    wait_disk b Waiting PoolIncomplete
    missing=$(wait_json '.volumes[] | select(.reason == "DiskMissing") | .name' agent_status)
    run -1 agent_command forget "$missing"
    contains "$output" "add a disk"
    lvm_disks 32 c
    wait_for unit_has_logged "is now a pool"
    wait_status ".volumes[] | select(.name == \"$pv\") | .reason == null"
    writer_stop
    equal "$(claim_disks data)" "b c"
    claim_holds data 8

    agent_command forget "$missing"
    wait_capacity 8Mi 8Mi

    # Its copy moves as a whole.
    lvm_disks 32 d
    wait_disk d Available
    agent_command retire b --wipe --yes
    equal "$(claim_disks data)" "c d"
    guest_disk_is_zero b
    claim_holds data 8

    claim_delete data
    wait_json '[.volumes[].pool.volumes // empty] == [0, 0]' agent_status
    not disks_have data-data c d
    guest_disk_plug a
    wait_disk a 'Held|Skipped'
    disks_have data-data a
}

@test "a mirror's disk that comes back stale is not taken for current" {
    lvm_disks 32 a b
    lvm_class 'layout: Mirror'
    unit_start
    pv=$(provision data Block 8Mi)
    device=$(claim_device data)
    guest_fill "$device" old
    wait_uptime 90
    guest_disk_unplug a
    wait_state "$pv" Claimed Degraded
    claim_fill data

    guest_disk_unplug b
    guest_disk_plug a
    wait_disk a Waiting PoolIncomplete
    wait_state "$pv" Claimed DiskLost
    not guest dd if="$device" of=/dev/null count=1 iflag=direct

    # As after a boot with the wrong disk.
    guest_sh 'systemctl stop localvol; dmsetup remove_all; systemctl start localvol'
    wait_disk a Waiting PoolIncomplete
    wait_state "$pv" Missing
    not guest test -e "$device"

    guest_disk_plug b
    wait_status ".volumes[] | select(.name == \"$pv\") | .state == \"Claimed\" and .reason == null"
    wait_capacity 16Mi 16Mi
    wait_for claim_holds data 8

    # A crash in lvconvert leaves this flag, with which every activation would overwrite that copy.
    guest_sh 'systemctl stop localvol; dmsetup remove_all; vgcfgbackup --quiet --file /tmp/group
        sed -i "/_rimage_1 {/,/status/s/\"WRITE\"/&, \"REBUILD\"/" /tmp/group
        vgcfgrestore --quiet --yes --file /tmp/group $(vgs --noheadings --options vg_name); systemctl start localvol'
    wait_for guest_sh 'vgcfgbackup --quiet --file /tmp/group; ! grep REBUILD /tmp/group'
    wait_status ".volumes[] | select(.name == \"$pv\") | .state == \"Claimed\" and .reason == null"

    # With no agent to see a disk go, only an operator can say that the other will do.
    guest_sh 'systemctl stop localvol; dmsetup remove_all'
    guest_disk_unplug a
    guest systemctl start localvol
    missing=$(wait_json '.volumes[] | select(.message // "" | contains("waits for it")) | .name' agent_status)
    wait_state "$pv" Missing
    agent_command forget "$missing"
    wait_for claim_holds data 8
    guest_disk_plug a
    wait_status ".volumes[] | select(.name == \"$pv\") | .state == \"Claimed\" and .reason == null"

    # It has caught up, and now stands alone.
    guest_disk_unplug b
    wait_state "$pv" Claimed Degraded
    claim_holds data 8
}

@test "the volumes on a lost disk are named and the rest work, until it returns or is forgotten" {
    lvm_disks 32 a b
    lvm_class
    unit_start
    wait_capacity 64Mi 64Mi
    lost=$(provision lost Block 16Mi)
    provision kept Block 16Mi
    claim_fill lost
    claim_fill kept
    disk=$(claim_disks lost)
    wait_uptime 90

    guest_disk_unplug "$disk"
    missing=$(wait_json ".volumes[] | select(.reason == \"DiskMissing\" and (.message | contains(\"$lost\"))) | .name" agent_status)
    wait_event lost '.type == "Warning"'
    wait_capacity 0 0
    claim_holds kept 16
    run -1 agent_command forget "$missing"
    contains "$output" "delete its claim $NAMESPACE/lost first"

    guest_disk_plug "$disk"
    wait_capacity 32Mi 32Mi
    wait_for claim_holds lost 16

    guest_disk_unplug "$disk"
    wait_capacity 0 0
    claim_delete lost
    wait_for agent_command forget "$missing"
    wait_capacity 16Mi 16Mi
    wait_for agent_command forget "$lost"
    wait_for pv_absent "$lost"
    claim_holds kept 16
    equal "$(lvm_volumes | wc -w)" 1
}
