#!/usr/bin/env bats
# Someone other than its claim writes to a volume, while it is on offer or waits for its wipe.
# shellcheck disable=SC2034 # $sum is shared with hazards.bash

load ../lib/hazards

on_offer() {
    pv=$(pv_name a)
    agent_start
    wait_pv "$pv"
    wait_state a Available
    PV_UID=$(pv_uid "$pv")
}

host_mounts() { mkfs.ext4 -q -F "$disk" && mkdir -p "$WORK/host" && mount "$disk" "$WORK/host" && echo host-data >"$WORK/host/file"; }

@test "a disk on offer that the host formats and fills is withdrawn" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    on_offer
    host_mounts
    wait_state a Waiting Mounted
    pv_absent "$pv"
    umount "$WORK/host"
    wait_withdrawn HasSignature
    disk_has "$disk" host-data
}

@test "so is one with a single write that no sample reads, also while the agent is down" {
    config_class "volumeMode: Block"
    disk=$(disk_link a) other=$(disk_link b)
    on_offer
    wait_pv "$(pv_name b)"
    disk_poke "$disk"
    wait_withdrawn NotZero

    agent_stop
    disk_poke "$other"
    agent_start
    pv=$(pv_name b) wait_withdrawn NotZero
}

@test "a rescan finds what was written with no event on this node" {
    config_class "volumeMode: Block" -- "minResyncPeriod: 1s"
    disk=$(disk_link a)
    on_offer
    echo tenant-secret | dd of="$(disk_image "$disk")" bs=1M seek=3 conv=notrunc status=none
    wait_withdrawn NotZero
}

@test "a disk on offer that is opened for writing, and not written to, keeps its PV" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    on_offer
    agent_stop
    : <>"$disk"
    agent_start
    wait_ready
    agent_round
    wait_state a Available
    equal "$(pv_uid "$pv")" "$PV_UID"
}

@test "a mount point on offer that the host writes into is withdrawn, and offered again once it is empty" {
    config_class
    disk_mount a
    on_offer
    mkdir "$DISKS/a/containerd"
    wait_withdrawn HasFiles
    rmdir "$DISKS/a/containerd"
    wait_recycled
}

@test "a claim that binds before the withdrawal is warned, and its release wipes nothing" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    on_offer
    name=$ID-no-deletes
    object_create /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations "$name" "
metadata: {name: $name}
webhooks:
  - name: no-deletes.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: 'https://127.0.0.1:$(free_port)'}
    objectSelector: {matchLabels: {localvol.io/node: $NODE}}
    rules: [{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumes]}]"
    wait_for not api DELETE "$PVS/$pv?dryRun=All"
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    wait_state a Waiting ApiError

    claim_bind "$pv"
    wait_warning data OtherData "has data at byte"
    claim_delete
    wait_state a Held OtherData
    disk_intact
}

@test "a released disk that the host has mounted is held, also after it is unmounted" {
    tenant_block
    agent_stop
    claim_delete
    host_mounts
    agent_start
    wait_state a Held OtherWriter
    contains "$(volume_get a .message)" "$WORK/host"
    umount "$WORK/host"
    agent_restart
    wait_ready
    agent_round
    wait_state a Held OtherWriter
    disk_has "$disk" host-data

    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "a disk that is written to while its wipe waits is held, though nobody saw the writer" {
    tenant_block
    echo 'storageClassMap: {other: {hostDir: /nonexistent}}' | config_write
    wait_log reloaded
    claim_delete
    wait_state a Waiting NotConfigured
    wait_watched
    agent_stop
    disk_poke "$disk"
    sum=$(disk_sum "$disk")
    config_class "volumeMode: Block"
    agent_start
    wait_state a Held OtherWriter
    disk_intact
}

@test "a retained tree that the host writes to is not wiped by a change of policy, and an untouched one is" {
    tenant_tree
    mkdir "$DISKS/a/directory"
    policy_set Retain
    claim_delete
    wait_watched
    echo host-data >"$DISKS/a/directory/file"
    policy_set Delete
    wait_state a Held OtherWriter
    tree_intact

    agent_command release "$pv" --wipe
    wait_emptied
    claim_bind "$pv"
    wait_state a Claimed
    echo tenant-secret >"$DISKS/a/file"
    policy_set Retain
    claim_delete
    wait_watched
    tree_intact
    policy_set Delete
    wait_emptied
}

@test "a release wipes nothing under a PV that an operator wrote for the same path" {
    tenant_tree
    controller_start
    pv_create_local "$ID-by-hand" "$DISKS/a" Filesystem Retain
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/shared-with"]'
    claim_create rescue Filesystem 1 "volumeName: $ID-by-hand"
    claim_volume rescue
    claim_delete
    wait_state "$pv" Waiting Overlap
    tree_intact

    claim_delete rescue
    pv_remove "$ID-by-hand"
    wait_state "$pv" Held OtherWriter
    tree_intact
}

@test "nor under one for a directory inside it, of which a stopped agent learns at its start" {
    tenant_tree
    mkdir "$DISKS/a/inner" && echo data >"$DISKS/a/inner/file"
    controller_start
    agent_stop
    pv_create_local "$ID-by-hand" "$DISKS/a/inner" Filesystem Retain
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/shared-with"]'
    claim_delete
    wait_pv "$pv" Released
    agent_start
    wait_state "$pv" Waiting Overlap
    equal "$(<"$DISKS/a/inner/file")" data
}
