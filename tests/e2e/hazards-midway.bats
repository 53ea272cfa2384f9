#!/usr/bin/env bats
# Hazards that strike a volume between two steps: while it is on offer, or being wiped.
# shellcheck disable=SC2034,SC2153,SC2154 # $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

@test "the link of an unclaimed PV comes to lead to a disk with data: withdrawn, and that disk is held" {
    config_class "volumeMode: Block"
    disk_link a
    agent_start
    wait_state a Available
    disk=$(disk_create)
    mkfs.ext4 -q "$disk"
    sum=$(disk_sum "$disk")
    link_set a "$disk"
    wait_state a Held HasSignature
    pv_absent "$(pv_name a)"
    disk_intact
}

@test "a Released PV is deleted while its disk is away: held when the disk returns" {
    tenant_block "onExistingData: Offer"
    rm "$DISKS/a"
    wait_state "$pv" Missing StorageMissing
    claim_delete
    wait_pv "$pv" Released
    pv_remove "$pv"
    wait_status 'any(.volumes[]; .state == "Missing" and (.hasPV | not))'
    link_set a "$disk"
    wait_state a Held NotZero
    pv_absent "$pv"
    disk_intact
}

@test "the link comes to lead to another disk during a wipe: that disk is byte-identical, and the first is held" {
    wipe_under_way
    stranger=$(disk_create)
    mkfs.ext4 -q "$stranger"
    stranger_sum=$(disk_sum "$stranger")
    link_set a "$stranger"
    wait_state a Held HasSignature
    pv_absent "$pv"
    equal "$(disk_sum "$stranger")" "$stranger_sum"

    link_set a "$disk"
    wait_state a Held NotZero
    pv_absent "$pv"
    disk_has "$disk"
}

@test "a disk is pinned and written to during a wipe: the wipe waits, and then starts over" {
    wipe_under_way
    pin=$(disk_attach "$disk")
    wait_state a Waiting LoopOnTop
    disk_fill "$pin" late
    sum=$(disk_sum "$disk")
    wipe_at_full_speed
    agent_round
    disk_intact
    disk_detach "$pin"
    wait_zeroed
}

@test "a disk grows during a wipe: the new end is wiped too" {
    wipe_under_way
    agent_stop
    disk_grow "$disk" 80M
    # The new end comes with its contents. A write through the node would be another writer's.
    echo tenant-secret | dd of="$(disk_image "$disk")" bs=1M seek=71 conv=notrunc,fsync status=none
    wipe_at_full_speed
    agent_start
    wait_zeroed
    equal "$(pv_get "$pv" .spec.capacity.storage)" 80Mi
}

@test "a mounted filesystem has shut down after errors: never offered, and held once it is mounted again" {
    config_class
    disk=$(disk_mount a 300M xfs)
    tenant_arrives
    echo tenant-secret >"$DISKS/a/file"
    sync "$DISKS/a/file"
    xfs_io -x -c 'shutdown -f' "$DISKS/a"
    claim_delete
    wait_pv "$pv" Released
    wait_state a 'Waiting|Missing' '.+'
    agent_round
    still_released

    umount "$DISKS/a"
    wait_hold
    mount "$disk" "$DISKS/a"
    wait_state a Held OtherWriter
    agent_command release "$pv" --wipe
    wait_emptied
}

@test "a mounted filesystem has turned read-only: the wipe waits, with the reason" {
    tenant_tree
    mount -o remount,ro "$DISKS/a"
    claim_delete
    wait_state a Waiting ReadOnly
    tree_intact
    mount -o remount,rw "$DISKS/a"
    wait_emptied
}
