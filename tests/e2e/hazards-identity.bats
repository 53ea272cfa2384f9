#!/usr/bin/env bats
# Hazards of paths and names that come to lead elsewhere, and of disks that come and go.
# shellcheck disable=SC2034,SC2153,SC2154 # $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

# stranger_create: an image with somebody's filesystem. Sets $image and $image_sum.
stranger_create() {
    image=$(image_create)
    mkfs.ext4 -q "$image"
    image_sum=$(cksum <"$image")
}

@test "the link leads to another disk at release: neither is written, and the old one is held on its return" {
    tenant_block
    stranger_create
    stranger=$(disk_attach "$image")
    link_set a "$stranger"
    wait_state a Missing StorageReplaced
    claim_delete
    wait_state a Held HasSignature
    pv_absent "$pv"
    equal "$(disk_sum "$stranger")" "$image_sum"

    link_set a "$disk"
    wait_state a Held NotZero
    pv_absent "$pv"
    disk_intact
}

@test "the kernel name leads to another disk at release, seen live or after a restart: it is byte-identical" {
    other=$(disk_link b)
    tenant_block
    claim_bind "$(pv_name b)" b
    wait_state b Claimed
    stranger_create
    cp "$image" "$image.2"

    disk_replace "$disk" "$image"
    claim_delete
    wait_state a Held HasSignature

    agent_stop
    disk_replace "$other" "$image.2"
    claim_delete b
    agent_start
    wait_state b Held HasSignature
    equal "$(pv_count)" 0
    equal "$(disk_sum "$disk")" "$image_sum"
    equal "$(disk_sum "$other")" "$image_sum"
}

@test "another filesystem is at the mount point at release: its files survive" {
    tenant_tree
    umount "$DISKS/a"
    disk_mount a
    echo stranger >"$DISKS/a/file"
    claim_delete
    wait_state a Held HasFiles
    pv_absent "$pv"
    equal "$(<"$DISKS/a/file")" stranger
    disk_has "$disk"
}

@test "two linked disks swap kernel names over a restart: same PVs on the same data" {
    other=$(disk_link b)
    tenant_block
    claim_bind "$(pv_name b)" b
    disk_fill "$other" neighbour
    other_sum=$(disk_sum "$other")
    before=$(pv_list | jq -c '[.items[] | .metadata.uid, .spec]')
    agent_stop
    disks_swap "$disk" "$other"
    link_set a "$other"
    link_set b "$disk"

    agent_start
    wait_status '[.volumes[] | .state, .reason] == ["Claimed", null, "Claimed", null]'
    equal "$(pv_list | jq -c '[.items[] | .metadata.uid, .spec]')" "$before"
    PV_UID=$(pv_uid "$pv")
    claim_delete
    wait_recycled
    disk_is_zero "$other"
    equal "$(disk_sum "$disk")" "$other_sum"
}

@test "two disks swap kernel names under links that do not follow: the claimed one is not wiped for the other" {
    other=$(disk_link b)
    tenant_block
    claim_bind "$(pv_name b)" b
    disk_fill "$other" neighbour
    other_sum=$(disk_sum "$other")
    agent_stop
    disks_swap "$disk" "$other"
    claim_delete

    agent_start
    wait_state "$(pv_name b)" Missing StorageReplaced
    wait_for pv_absent "$pv"
    agent_round
    equal "$(pv_count)" 2
    equal "$(disk_sum "$disk")" "$other_sum"
    equal "$(disk_sum "$other")" "$sum"
}

@test "a selector's disks swap kernel names over a restart: same PVs on the same data" {
    one=$(disk_create)
    two=$(disk_create)
    config_class "volumeMode: Block" "deviceSelector: {paths: [$one, $two], deviceTypes: [loop], settleTime: 0s}"
    agent_start
    pvs=$(wait_json 'select(.items | length == 2) | .items[].metadata.name' pv_list)
    for pv in $pvs; do
        claim_bind "$pv" "$pv"
        disk_fill "$(pv_get "$pv" .spec.local.path)" "$pv"
    done
    before=$(pv_list | jq -c '[.items[] | .metadata.uid, .spec]')
    agent_stop
    disks_swap "$one" "$two"

    agent_start
    wait_status '[.volumes[] | .state, .reason] == ["Claimed", null, "Claimed", null]'
    equal "$(pv_list | jq -c '[.items[] | .metadata.uid, .spec]')" "$before"
    for pv in $pvs; do
        wait_for disk_has "$(pv_get "$pv" .spec.local.path)" "$pv"
    done
}

@test "a link is renamed: no second PV while it is claimed, and it is wiped before it is offered under the new name" {
    tenant_block
    mv "$DISKS/a" "$DISKS/renamed"
    wait_state "$pv" Missing StorageMoved
    agent_restart
    wait_state "$pv" Missing StorageMoved
    equal "$(pv_count)" 1
    disk_intact

    claim_delete
    wait_pv "$(pv_name renamed)"
    equal "$(pv_count)" 1
    disk_is_zero "$disk"
}

@test "the mount is absent at release: the directory beneath is untouched, and it is held when it is back" {
    mkdir "$DISKS/a"
    echo beneath >"$DISKS/a/file"
    tenant_tree
    umount "$DISKS/a"
    claim_delete
    wait_pv "$pv" Released
    agent_restart
    wait_state a Missing StorageMissing
    still_released
    equal "$(<"$DISKS/a/file")" beneath

    wait_hold
    mount "$disk" "$DISKS/a"
    wait_state a Held OtherWriter
    tree_intact
    agent_command release "$pv" --wipe
    wait_emptied
    umount "$DISKS/a"
    equal "$(<"$DISKS/a/file")" beneath
}

@test "a tmpfs is wiped while it is the same one, and its successor is not" {
    config_class
    mount --mkdir -t tmpfs -o size=16M none "$DISKS/a"
    tenant_arrives
    touch "$DISKS/a/file"
    agent_restart
    claim_delete
    wait_emptied

    claim_bind "$pv"
    wait_state a Claimed
    agent_stop
    umount "$DISKS/a"
    mount -t tmpfs -o size=16M none "$DISKS/a"
    echo tenant-secret >"$DISKS/a/file"
    claim_delete
    wait_pv "$pv" Released
    agent_start
    wait_state a Held 'IdentityInDoubt|HasFiles'
    tree_intact

    agent_command release "$DISKS/a" --wipe
    wait_emptied
}

@test "a filesystem that has a clone is in doubt on another device: no wipe until release --wipe" {
    config_class
    image=$(image_create)
    mkfs.ext4 -q "$image"
    cp "$image" "$image.clone"
    disk=$(disk_attach "$image")
    clone=$(disk_attach "$image.clone")
    mount --mkdir "$disk" "$DISKS/a"
    mount --mkdir "$clone" "$WORK/clone"
    echo tenant-secret >"$WORK/clone/file"
    tenant_arrives
    equal "$(volume_get a .weakIdentity)" true

    agent_stop
    umount "$DISKS/a" "$WORK/clone"
    mount "$clone" "$DISKS/a"
    claim_delete
    agent_start
    wait_state a Held IdentityInDoubt
    still_released
    tree_intact

    agent_command release "$pv" --wipe
    wait_emptied
}

@test "two links to one disk, and a disk and its partition: one PV each" {
    config_class "volumeMode: Block" "onExistingData: Offer"
    ln -s "$(disk_link twin-1)" "$DISKS/twin-2"
    whole=$(disk_link whole)
    disk_partition "$whole"
    ln -s "${whole}p1" "$DISKS/part"
    for _ in first second; do
        agent_start
        wait_status '[.volumes[].state] | sort == ["Available", "Available", "Skipped", "Skipped"]'
        # Whichever is probed first gets the PV.
        wait_status '[.volumes[] | select(.path | test("twin")) | .reason] | sort == [null, "SameStorage"]'
        equal "$(pv_list | jq -c '[.items[].spec.local.path | test("twin")] | sort')" '[false,true]'
        agent_stop
    done
}

@test "a partition that a tenant made is linked into the directory: no second PV" {
    tenant_block
    blkdiscard -z "$disk"
    disk_partition "$disk"
    ln -s "${disk}p1" "$DISKS/part"
    wait_state part Skipped InsideVolume
    equal "$(pv_count)" 1
}

@test "a disk is pulled: withdrawn if unclaimed, else a warning, and held if it returns after its release" {
    free=$(disk_link free)
    tenant_block
    wait_pv "$(pv_name free)"
    image=$(disk_image "$disk")
    disk_detach "$free"
    disk_detach "$disk"
    wait_for pv_absent "$(pv_name free)"
    wait_event "$pv" '.type == "Warning" and .reason == "StorageMissing"'
    equal "$(pv_get "$pv" '[.status.phase, .metadata.deletionTimestamp]')" '["Bound",null]'

    claim_delete
    wait_pv "$pv" Released
    wait_hold
    still_released
    disk=$(disk_attach "$image")
    link_set a "$disk"
    wait_state a Held OtherWriter
    disk_intact
    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "a disk grows: the capacity follows, claimed or not, and the wipe covers the new end" {
    free=$(disk_link free)
    tenant_block
    wait_pv "$(pv_name free)"
    disk_grow "$free" 24M
    disk_grow "$disk" 32M
    wait_object "$PVS/$(pv_name free)" '.spec.capacity.storage == "24Mi"'
    wait_object "$PVS/$pv" ".spec.capacity.storage == \"32Mi\" and .metadata.uid == \"$PV_UID\""
    disk_fill "$disk"
    claim_delete
    wait_zeroed
}

@test "an ordered wipe of a held disk does not lie in wait for a retained PV inside it" {
    config_class "volumeMode: Block"
    disk=$(disk_link whole)
    disk_partition "$disk"
    agent_start
    wait_state whole Held
    agent_command cordon whole
    agent_stop

    pv_create_local "$ID-part" "${disk}p1" Block Retain "labels: {localvol.io/node: $NODE}"
    claim_bind "$ID-part"
    disk_fill "${disk}p1"
    agent_start
    wait_state "$ID-part" Claimed
    wait_ready
    agent_command uncordon whole
    agent_command release whole --wipe
    wait_state whole Skipped Overlap

    claim_delete
    pv_remove "$ID-part"
    wait_state whole Held
    disk_has "${disk}p1"
}
