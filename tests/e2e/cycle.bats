#!/usr/bin/env bats
# The main job: discover, offer, schedule, release, wipe and offer again.

load ../lib/e2e

# Two entries, a and b, are on offer. A pod is scheduled with a claim, and $used and $spare tell them apart.
schedule_pod() {
    node_create "$NODE-other" "$NODE" # a decoy, whose hostname label is our node's name
    agent_start
    wait_pv "$(pv_name a)"
    wait_pv "$(pv_name b)"
    claim_create data "$1"
    pod_create app data "$1"
    equal "$(pod_node app)" "$NODE"

    pv=$(claim_volume data)
    read -r uid used < <(pv_get "$pv" '"\(.metadata.uid) \(.spec.local.path)"')
    spare=$DISKS/a
    [[ $used != "$spare" ]] || spare=$DISKS/b
    wait_state "$pv" Claimed
    equal "$(volume_get "$pv" .claim)" "$NAMESPACE/data"
}

release_and_wait() {
    pod_delete app
    claim_delete
    wait_new_pv "$pv" "$uid"
    equal "$(pv_get "$pv" '[.spec.claimRef, .spec.local.path]')" "[null,\"$used\"]"
}

late_binding_class() {
    CLASS=$CLASS-late
    class_create "$CLASS" "volumeBindingMode: WaitForFirstConsumer"
    config_class "$@"
}

@test "Block: a pod is placed, and its data is gone before the PV is back" {
    late_binding_class "volumeMode: Block"
    disk_link a
    disk_link b
    schedule_pod Block
    disk_fill "$used"
    disk_fill "$spare" neighbour

    release_and_wait
    disk_is_zero "$used"
    disk_has "$spare" neighbour
}

@test "Filesystem on a device: a pod is placed, and its filesystem is gone before the PV is back" {
    late_binding_class "fsType: ext4"
    disk_link a
    disk_link b
    schedule_pod Filesystem
    equal "$(pv_get "$pv" .spec.local.fsType)" ext4
    # What the kubelet and the pod would do.
    mkfs.ext4 -q "$used"
    mount --mkdir "$used" "$WORK/pod"
    echo tenant-secret >"$WORK/pod/file"
    umount "$WORK/pod"
    disk_has "$used"

    release_and_wait
    disk_is_zero "$used"
}

@test "Filesystem on a mount: a pod is placed, and its files are gone before the PV is back" {
    late_binding_class
    disk_mount a
    disk_mount b 300M xfs
    schedule_pod Filesystem
    mkdir -p "$used/deep/er"
    echo tenant-secret | tee "$used/deep/er/file" "$used/.hidden" "$spare/file"
    ln -s "$spare" "$used/link"

    release_and_wait
    mountpoint -q "$used"
    tree_is_empty "$used"
    equal "$(<"$spare/file")" tenant-secret
}

@test "each of several tenants in turn finds the disk blank" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)
    agent_start
    for tenant in one two three; do
        claim_bind "$pv" "$tenant"
        disk_is_zero "$disk"
        disk_fill "$disk" "$tenant"
        claim_delete "$tenant"
        wait_new_pv "$pv" "$PV_UID"
    done
    disk_is_zero "$disk"
}

@test "Retain: the data stays, also for the next claim once an operator clears the claimRef" {
    CLASS=$CLASS-retain
    class_create "$CLASS" "reclaimPolicy: Retain"
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    uid=$PV_UID

    claim_delete
    wait_state a Retained
    agent_restart
    wait_state a Retained
    equal "$(pv_get "$pv" .status.phase)" Released

    pv_patch "$pv" '{"spec": {"claimRef": null}}'
    claim_bind "$pv" second
    wait_state a Claimed
    equal "$PV_UID" "$uid"
    equal "$(disk_sum "$disk")" "$sum"
}

@test "Retain: changing a released PV's policy to Delete recycles it" {
    CLASS=$CLASS-retain
    class_create "$CLASS" "reclaimPolicy: Retain"
    config_class
    disk_mount a
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    touch "$DISKS/a/file"
    claim_delete
    wait_state a Retained

    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'
    wait_new_pv "$pv" "$PV_UID"
    tree_is_empty "$DISKS/a"
}

@test "a restart, clean or not, changes no PV and no data" {
    config_class
    disk=$(disk_link a)
    disk_mount b
    agent_start
    claim_bind "$(pv_name a)"
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    wait_pv "$(pv_name b)"
    wait_state a Claimed
    before=$(pv_list | jq -c '[.items[] | .metadata.uid, .spec]')

    for stop in agent_stop agent_kill; do
        "$stop"
        agent_start
        wait_ready
        wait_state a Claimed
        wait_state b Available
        equal "$(pv_list | jq -c '[.items[] | .metadata.uid, .spec]')" "$before"
        equal "$(disk_sum "$disk")" "$sum"
    done
}

@test "a volume that is claimed and released while the agent is down is wiped when it is back" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)
    agent_start
    wait_state a Available
    agent_stop

    claim_bind "$pv"
    disk_fill "$disk"
    claim_delete
    wait_pv "$pv" Released
    agent_start
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}
