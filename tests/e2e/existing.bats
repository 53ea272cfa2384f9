#!/usr/bin/env bats
# Storage that already has data on it, or a PV: upstream's or someone else's.

load ../lib/e2e

@test "storage with data and no PV is held, untouched" {
    config_class
    disk=$(disk_link device)
    mkfs.ext4 -q "$disk"
    sum=$(disk_sum "$disk")
    disk_mount mount
    echo database >"$DISKS/mount/file"
    agent_start

    wait_state device Held '.+'
    wait_state mount Held '.+'
    contains "$(volume_get device .message)" ext4
    equal "$(pv_count)" 0
    equal "$(disk_sum "$disk")" "$sum"
    equal "$(<"$DISKS/mount/file")" database
}

@test "onExistingData: Offer offers it with the data" {
    config_class "onExistingData: Offer"
    disk=$(disk_link device)
    mkfs.ext4 -q "$disk"
    sum=$(disk_sum "$disk")
    disk_mount mount
    echo database >"$DISKS/mount/file"
    agent_start

    wait_pv "$(pv_name device)"
    wait_pv "$(pv_name mount)"
    equal "$(disk_sum "$disk")" "$sum"
    equal "$(<"$DISKS/mount/file")" database
}

@test "upstream's Bound PVs are adopted undisturbed, and wiped when released" {
    config_class
    disk=$(disk_link device)
    disk_mount mount
    declare -A uids
    for name in device mount; do
        pv_create_upstream "$name" Filesystem
        claim_bind "$(pv_name "$name")" "$name"
        uids[$name]=$PV_UID
    done
    mkfs.ext4 -q "$disk"
    sum=$(disk_sum "$disk")
    echo database >"$DISKS/mount/file"

    agent_start
    for name in device mount; do
        wait_state "$name" Claimed
        wait_object "$PVS/$(pv_name "$name")" ".metadata.uid == \"${uids[$name]}\" and .status.phase == \"Bound\" and
            .metadata.labels[\"localvol.io/node\"] == \"$NODE\" and .metadata.annotations[\"localvol.io/identity\"]"
    done
    equal "$(pv_count)" 2
    equal "$(disk_sum "$disk")" "$sum"
    equal "$(<"$DISKS/mount/file")" database

    for name in device mount; do
        claim_delete "$name"
        wait_new_pv "$(pv_name "$name")" "${uids[$name]}"
    done
    disk_is_zero "$disk"
    tree_is_empty "$DISKS/mount"
}

@test "upstream's PV of another node is not adopted, though its path is the same" {
    config_class
    disk_link a
    NODE=$NODE-other node_create
    NODE=$NODE-other pv_create_upstream a Filesystem
    agent_start
    wait_state a Available
    wait_pv "$(pv_name a)"
    equal "$(pv_get "$(NODE=$NODE-other pv_name a)" .metadata.labels)" null
}

@test "storage behind someone else's PV is neither offered nor wiped" {
    config_class "volumeMode: Block"
    disk=$(disk_link taken)
    disk_link free
    # The PV names the device by another path.
    pv_create_local "$ID-manual" "$disk" Block Delete "annotations: {pv.kubernetes.io/provisioned-by: example.com/other}"
    claim_bind "$ID-manual"
    disk_fill "$disk"
    claim_delete
    wait_pv "$ID-manual" Released

    agent_start
    wait_state free Available
    wait_state taken 'Skipped|Waiting|Held'
    contains "$(volume_get taken .message)" "$ID-manual"
    agent_restart
    wait_state taken 'Skipped|Waiting|Held'
    wait_state free Available
    equal "$(pv_count)" 1
    equal "$(pv_get "$ID-manual" '[.metadata.labels, .status.phase]')" '[null,"Released"]'
    disk_has "$disk"
}

@test "it stands back, and says so, while upstream is at work on the node" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    agent_start
    claim_bind "$(pv_name a)"
    disk_fill "$disk"
    wait_ready

    # Upstream is first to offer a new disk.
    pv_create_upstream b Block
    disk_link b
    wait_status '.problems + .warnings | any(test("upstream|provisioner"; "i"))'
    claim_delete
    wait_state a Waiting
    equal "$(pv_uid "$(pv_name a)")" "$PV_UID"
    disk_has "$disk"
}

@test "it waits for a cleaning Job that upstream left running" {
    config_class "volumeMode: Block" -- "useJobForCleaning: true"
    disk=$(disk_link a)
    pv=$(pv_name a)
    pv_create_upstream a Block
    claim_bind "$pv"
    disk_fill "$disk"
    claim_delete
    wait_pv "$pv" Released
    object_create /apis/batch/v1/namespaces/localvol/jobs "cleanup-$pv" "
metadata: {name: cleanup-$pv, labels: {kubernetes.io/hostname: $NODE, pv: $pv, pvuuid: $PV_UID}}
spec: {template: {spec: {nodeName: $NODE, restartPolicy: OnFailure, containers: [{name: cleaner, image: none}]}}}"
    pods=/api/v1/namespaces/localvol/pods
    pod=$(wait_json '.items[0].metadata.name' api GET "$pods?labelSelector=job-name%3Dcleanup-$pv")

    agent_start
    wait_state a Waiting UpstreamJob
    contains "$(volume_get a .message)" Job
    disk_has "$disk"

    api PATCH "$pods/$pod/status" '{"status": {"phase": "Succeeded"}}'
    WAIT=120 wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}
