#!/usr/bin/env bats
# Disks that the configuration drops: their claims keep working, and their links go with their PVs.

load ../lib/e2e
load ../lib/selector
load ../lib/dynamic

setup() { work_begin && namespace_create && node_create "$NODE"; }

# A reboot empties /dev, and may give the disk another name. Prints that name.
reboot_with() {
    local image device
    image=$(disk_image "$1")
    rm -f /dev/localvol/* && disk_detach "$1" && device=$(disk_attach "$image") && partx -u "$device" && echo "$device"
}

@test "a claim on a pool that is dropped from the selector is told, and keeps working after a reboot" {
    class_create_dynamic "$CLASS"
    disk=$(pool_disk a 64M)
    config_partition
    agent_start
    pv=$(provision data Block 16Mi)
    path=$(pv_path "$pv")
    wait_state "$pv" Claimed ''
    disk_fill "$path"

    rm "$DISKS/a"
    wait_state "$pv" Claimed NotConfigured
    wait_event data '.type == "Warning" and .reason == "NotConfigured"'

    agent_stop
    disk=$(reboot_with "$disk")
    not test -e "$path"
    agent_start
    wait_state "$pv" Claimed NotConfigured
    disk_has "$path"
    not grep -F StorageMissing <(agent_log)

    ln -s "$disk" "$DISKS/a"
    wait_state "$pv" Claimed ''
}

@test "a claimed disk whose class is gone gets its link back, and no other disk gets it" {
    class_create "$CLASS"
    disk=$(disk_create) other=$(disk_create)
    config_selector "$disk" "" "hostDir: $DISKS"
    agent_start
    wait_disk "$disk" Available
    pv=$(disk_get "$disk" .name) link=$(disk_get "$disk" .path) image=$(disk_image "$disk")
    claim_bind "$pv"
    wait_state "$pv" Claimed
    disk_fill "$disk"

    agent_stop
    CLASS=$CLASS-b config_selector "$other"
    rm /dev/localvol/*
    disk_replace "$disk" "$(image_create)"
    agent_start
    wait_state "$pv" Missing StorageMissing
    not test -e "$link"

    disk=$(disk_attach "$image")
    wait_state "$pv" Claimed NotConfigured
    equal "$(readlink -e "$link")" "$disk"

    claim_delete
    wait_state "$pv" Waiting NotConfigured
    agent_command release "$pv" --wipe
    wait_for not test -L "$link"
    disk_is_zero "$disk"
}

@test "the link of a disk that is deselected while the agent is down goes with its PV" {
    class_create "$CLASS"
    disk=$(disk_create)
    config_selector "$disk" "" "hostDir: $DISKS"
    agent_start
    wait_disk "$disk" Available
    pv=$(disk_get "$disk" .name) link=$(disk_get "$disk" .path)

    agent_stop
    config_class "volumeMode: Block"
    agent_start
    wait_for pv_absent "$pv"
    wait_for not test -L "$link"
    wait_status '.volumes == []'
    equal "$(pv_count)" 0

    # As an earlier release left it.
    ln -s "$disk" "$link"
    wait_state "$link" Skipped LeftoverLink
    equal "$(pv_count)" 0
    mv "$link" "$DISKS/a"
    wait_state a Available
}

@test "storage that is late at boot raises no Warning until the node has had its time" {
    class_create "$CLASS"
    late=$(disk_link late) lost=$(disk_link lost)
    config_class "volumeMode: Block"
    agent_start
    claim_bind "$(pv_name late)" late
    claim_bind "$(pv_name lost)" lost
    wait_state late Claimed
    wait_state lost Claimed
    agent_stop

    rm "$DISKS/late" "$DISKS/lost"
    AGENT_UPTIME=1 agent_start
    wait_state late Pending Booting
    ln -s "$late" "$DISKS/late"
    wait_state late Claimed ''
    wait_state lost Pending Booting
    agent_stop
    not grep -F StorageMissing <(agent_log)

    AGENT_UPTIME=86 agent_start
    wait_event lost '.reason == "StorageMissing"'
    ln -s "$lost" "$DISKS/lost"
    wait_state lost Claimed ''
}
