#!/usr/bin/env bats
# Thin pools whose disks are replaced, lost, moved to another machine or shared with someone else.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/thin

@test "a striped pool moves off a disk under its tenant, and then to another machine with its snapshots" {
    lvm_disks 32 a b
    snapshots_define
    thin_start 'layout: Stripe'
    wait_capacity 52Mi 52Mi
    provision data Block 12Mi
    claim_write data first 12
    snapshot_take monday data
    claim_fill data
    equal "$(claim_disks data)" "a b"
    contains "$(guest lvs --all --noheadings --options stripes </dev/null | xargs)" 2

    lvm_disks 32 c
    wait_disk c Available
    writer_start data
    contains "$(agent_command retire a --wipe --yes)" "safe to pull"
    writer_stop
    guest_disk_is_zero a
    equal "$(claim_disks data)" "b c"

    handle=$(snapshot_handle monday)
    move_to_new_node
    claim_holds data 12
    wait_content monday ".metadata.labels[\"localvol.io/node\"] == \"$NODE\""
    copy restored Block 12Mi snapshot monday
    claim_shows restored first 12
    claim_delete restored

    # Under Retain it outlasts its content, and a pre-provisioned one brings it back.
    api PATCH "$(content_path monday)" '{"spec": {"deletionPolicy": "Retain"}}' >/dev/null
    snapshot_delete monday
    wait_for content_absent monday
    wait_status ".snapshots | map([.handle, .content]) == [[\"$NODE:${handle#*:}\", null]]"
    snapshot_bind volume "snapshotHandle: '$(claim_handle data)'"
    wait_snapshot_error volume 'has no snapshot'
    snapshot_bind again "snapshotHandle: '$NODE:${handle#*:}'"
    wait_snapshot_ready again
    for name in volume again; do snapshot_delete "$name" && wait_for content_absent "$name"; done
    wait_thin '.committedBytes == 12 * 1048576'
    claim_holds data 12
}

@test "a mirrored pool works on when a disk is pulled, is rebuilt, and is given up once both copies are gone" {
    lvm_disks 48 a b
    snapshots_define
    thin_start 'layout: Mirror'
    wait_capacity 28Mi 28Mi
    pv=$(provision data Block 8Mi)
    claim_write data first 8
    snapshot_take monday data
    claim_fill data
    wait_uptime 90

    writer_start data
    guest_disk_unplug a
    wait_state "$pv" Claimed Degraded
    writer_stop
    missing=$(wait_json '.volumes[] | select(.reason == "DiskMissing") | .name' agent_status)

    # As after a boot.
    guest_sh 'systemctl stop localvol; dmsetup remove_all; rm -r /dev/localvol; systemctl start localvol'
    wait_for claim_holds data 8

    lvm_disks 48 c
    wait_status ".volumes[] | select(.name == \"$pv\") | .state == \"Claimed\" and .reason == null"
    wait_for agent_command forget "$missing"
    equal "$(claim_disks data)" "b c"
    copy restored Block 8Mi snapshot monday
    claim_shows restored first 8

    lvm_disks 16 d
    wait_disk d Available
    guest_disk_unplug b
    guest_disk_unplug c
    wait_snapshot_error monday 'is missing'
    for name in data restored; do claim_delete "$name"; done
    wait_status '[.volumes[] | select(.reason == "DiskMissing")] | length == 2'
    missing=$(agent_status | jq -r '.volumes[] | select(.reason == "DiskMissing") | .name')
    forget_is_refused() { contains "$(agent_command forget "${missing%%$'\n'*}" 2>&1)" "$1"; }
    wait_for forget_is_refused "delete its VolumeSnapshotContent $NAMESPACE-monday first"
    snapshot_delete monday
    for name in $missing; do wait_for agent_command forget "$name"; done
    wait_for content_absent monday
    wait_for no_logical_volumes
}

@test "in someone else's group a thin pool leaves their pool alone, and is zeroed when it goes" {
    lvm_disks 96 a
    disk=$(guest_disk_link a)
    guest_sh "vgcreate -q theirs $disk; lvcreate -q --thin --size 8m --virtualsize 8m --name own theirs/pool
        echo their-data | dd of=/dev/theirs/own conv=fsync status=none; udevadm settle"
    before=$(guest lvs --all --noheadings --options lv_name </dev/null | xargs)
    snapshots_define
    unit_class 'provisioning: Thin' 'volumeGroup: theirs'
    thin_run
    provision data Block 8Mi
    claim_fill data
    snapshot_take monday data

    move_to_new_node
    claim_holds data 8
    wait_status '.snapshots[0].content'
    snapshot_delete monday
    wait_for content_absent monday

    # Without passdown the blocks keep their bytes until the pool goes.
    guest_sh 'lvchange --discards nopassdown --select "lv_name =~ ^localvol-.*-thin$"'
    pv=$(claim_volume data)
    claim_delete data
    api PATCH "$PVS/$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}' >/dev/null
    wait_for no_logical_volumes "$before"
    not disks_have data-data a
    equal "$(guest head -n 1 /dev/theirs/own)" their-data
}
