#!/usr/bin/env bats
# Hazards in the cluster: PVs and claims that are deleted, edited, restored or held by others.
# shellcheck disable=SC2034,SC2153,SC2154 # $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

finalizer_add() { pv_patch "$pv" '{"metadata": {"finalizers": ["kubernetes.io/pv-protection", "example.com/hold"]}}'; }
finalizer_remove() { pv_patch "$pv" '{"metadata": {"finalizers": null}}'; }

RBAC=/apis/rbac.authorization.k8s.io/v1

# An account with the agent's rights, which this test alone uses.
account_create() {
    api POST "/api/v1/namespaces/$NAMESPACE/serviceaccounts" "metadata: {name: own}" >/dev/null
    object_create "$RBAC/clusterroles" "$ID" "$(object_get "$RBAC/clusterroles/localvol" "{metadata: {name: \"$ID\"}, rules}")"
    object_create "$RBAC/clusterrolebindings" "$ID" "
metadata: {name: $ID}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ID}
subjects: [{kind: ServiceAccount, name: own, namespace: $NAMESPACE}]"
    kubeconfig_print "$(account_token "$NAMESPACE" own)" >"$WORK/own.kubeconfig"
}

account_forbid_deletes() {
    api PATCH "$RBAC/clusterroles/$ID" "$(object_get "$RBAC/clusterroles/$ID" '{rules} | .rules[].verbs -= ["delete"]')" >/dev/null
    wait_json '.status.allowed | not' api POST /apis/authorization.k8s.io/v1/subjectaccessreviews "
spec: {user: 'system:serviceaccount:$NAMESPACE:own', resourceAttributes: {verb: delete, resource: persistentvolumes}}"
}

# pv_restore JSON: as a backup tool does, without UID and status.
pv_restore() {
    api POST "$PVS" "$(jq 'del(.status, .metadata.uid, .metadata.resourceVersion, .metadata.managedFields)' <<<"$1")" >/dev/null
}

@test "a Bound Delete PV is deleted, then its claim: wiped, then offered" {
    tenant_block
    pv_delete "$pv"
    agent_round
    disk_intact
    claim_delete
    wait_zeroed
}

@test "claim and PV are deleted while the agent is down: held until release --wipe" {
    tenant_block
    agent_stop
    claim_delete
    pv_remove "$pv"
    agent_start
    wait_state a Held NotZero
    pv_absent "$pv"
    disk_intact

    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "a volume is claimed, used and deleted, all while the agent is down: held until it is emptied" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)
    agent_start
    wait_state a Available
    agent_stop
    claim_bind "$pv"
    # No signature, and far from both ends.
    echo tenant-secret | dd of="$disk" bs=4k seek=1777 conv=fsync status=none
    claim_delete
    pv_remove "$pv"
    agent_start
    wait_state a Held NotZero
    pv_absent "$pv"
    disk_has "$disk"

    blkdiscard -z "$disk"
    wait_zeroed
}

@test "a Retain PV is deleted uncleaned: held until release --keep-data, or until it is emptied" {
    CLASS=$CLASS-retain
    class_create "$CLASS" "reclaimPolicy: Retain"
    tenant_tree
    claim_delete
    wait_state a Retained
    pv_remove "$pv"
    wait_state a Held HasFiles
    pv_absent "$pv"
    tree_intact

    agent_command release "$pv" --keep-data
    claim_bind "$pv"
    tree_intact
    claim_delete
    wait_state a Retained
    pv_remove "$pv"
    wait_state a Held HasFiles

    rm "$DISKS/a/file"
    wait_emptied
}

@test "a Bound PV is torn out by removing its finalizer: held, not wiped" {
    tenant_block
    pv_delete "$pv"
    finalizer_remove
    wait_state a Held NotZero
    pv_absent "$pv"
    disk_intact
}

@test "the claimRef is cleared during a wipe: the rest of the data is held" {
    wipe_under_way
    claim_ref_clear
    wait_event "$pv" '.reason == "WipeInterrupted"'
    wait_withdrawn NotZero
    disk_has "$disk"
}

@test "it is cleared under Retain during a wipe: the next tenant's data is safe, and wiped in its turn" {
    wipe_under_way
    pv_patch "$pv" '{"spec": {"claimRef": null, "persistentVolumeReclaimPolicy": "Retain"}}'
    wait_event "$pv" '.reason == "WipeInterrupted"'
    uid=$PV_UID
    claim_bind "$pv" second
    equal "$PV_UID" "$uid"
    wait_state a Claimed
    disk_fill "$disk" second
    sum=$(disk_sum "$disk")
    wipe_at_full_speed
    agent_round
    agent_restart
    wait_state a Claimed
    disk_intact

    policy_set Delete
    claim_delete second
    wait_zeroed
}

@test "the claimRef is cleared after a wipe: the next tenant's data is safe, and wiped in its turn" {
    # The agent dies once the wipe is on record, before it has deleted the PV, which the cluster refuses for now.
    account_create
    AGENT_KUBECONFIG=$WORK/own.kubeconfig tenant_block
    wait_ready
    account_forbid_deletes
    claim_delete
    wait_state a '.*' ApiError
    disk_is_zero "$disk"
    agent_kill

    claim_ref_clear
    claim_bind "$pv" second
    disk_fill "$disk" second
    sum=$(disk_sum "$disk")
    agent_start
    wait_state a Claimed
    equal "$(pv_get "$pv" '[.metadata.uid, .metadata.deletionTimestamp]')" "[\"$PV_UID\",null]"
    disk_intact

    claim_delete second
    wait_zeroed
}

@test "a second tenant comes and goes while a wipe is interrupted: it is held, and an ordered wipe starts over" {
    wipe_under_way
    agent_stop
    claim_ref_clear
    claim_bind "$pv" second
    disk_fill "$disk" second
    claim_delete second
    wait_pv "$pv" Released
    wipe_at_full_speed
    agent_start
    wait_state a Held OtherData
    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "the policy turns to Retain during a wipe: it stops, and starts over under Delete" {
    wipe_under_way
    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    wait_event "$pv" '.reason == "WipeInterrupted" and .type == "Warning"'
    wait_state a Retained
    disk_has "$disk"
    # The exclusive open succeeds once the wipe has let go.
    wait_for perl -MFcntl -e "sysopen F, '$disk', O_RDONLY | O_EXCL or die"
    sum=$(disk_sum "$disk")
    wipe_at_full_speed
    agent_round
    disk_intact
    still_released

    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'
    wait_zeroed
}

@test "someone else's finalizer holds the PV after the wipe: one wipe, and the successor's data is safe" {
    cleaner_script <<SH
echo run >>"$WORK/runs"
blkdiscard -z "\$LOCAL_PV_BLKDEVICE"
SH
    tenant_block "blockCleanerCommand: [$WORK/cleaner]"
    finalizer_add
    claim_delete
    wait_state a Waiting Finalizer
    disk_is_zero "$disk"
    agent_restart
    wait_state a Waiting Finalizer

    finalizer_remove
    wait_recycled
    claim_bind "$pv" second
    disk_fill "$disk" second
    sum=$(disk_sum "$disk")
    agent_round
    disk_intact
    equal "$(<"$WORK/runs")" run
}

@test "our label is removed from a PV, live or while the agent is down: adopted again, nothing wiped" {
    tenant_block
    for down in false true; do
        ! "$down" || agent_stop
        pv_patch "$pv" '{"metadata": {"labels": {"localvol.io/node": null}}}'
        ! "$down" || agent_start
        wait_object "$PVS/$pv" ".metadata.labels[\"localvol.io/node\"] == \"$NODE\""
        wait_state a Claimed
        equal "$(pv_uid "$pv")" "$PV_UID"
        disk_intact
    done
    claim_delete
    wait_zeroed
}

@test "upstream ran in between and made PVs of its own: adopted, and nothing is wiped on an outdated record" {
    tenant_block
    claim_delete
    wait_zeroed
    agent_stop

    # One PV replaces ours, and one is for a disk that we have never seen.
    pv_remove "$pv"
    other=$(disk_link b)
    for name in b a; do
        pv_create_upstream "$name" Block
        claim_bind "$(pv_name "$name")" "$name"
        disk_fill "$DISKS/$name"
    done
    agent_start
    wait_state a Claimed OtherData
    wait_state b Claimed
    agent_command release "$pv" --keep-data
    wait_json '.items | length == 2' pv_list
    disk_intact
    equal "$(disk_sum "$other")" "$sum"

    claim_delete a
    wait_zeroed
    equal "$(disk_sum "$other")" "$sum"
}

@test "a PV is restored with a new UID, and its claim too: adopted, nothing wiped" {
    tenant_block
    agent_stop
    backup=$(pv_get "$pv" 'del(.spec.claimRef.uid, .spec.claimRef.resourceVersion,
        .metadata.annotations["pv.kubernetes.io/bound-by-controller"])')
    claim_delete
    pv_remove "$pv"
    pv_restore "$backup"
    claim_bind "$pv"
    agent_start
    wait_state a Claimed
    equal "$(pv_count)" 1
    disk_intact

    claim_delete
    wait_zeroed
}

@test "a PV is restored without its claim, beside the same Node: nothing wiped until release --wipe" {
    tenant_block
    agent_stop
    backup=$(pv_get "$pv" .)
    claim_delete
    pv_remove "$pv"
    pv_restore "$backup"
    wait_pv "$pv" Released
    PV_UID=$(pv_uid "$pv")
    agent_start
    wait_state a Held ReleasedBeforeAdoption
    still_released
    disk_intact

    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "a PV is already Released under another Node UID when it is adopted: no wipe until release --wipe" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)
    pv_create_upstream a Block
    claim_bind "$pv"
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    claim_delete
    wait_pv "$pv" Released
    api DELETE "$NODES/$NODE"
    node_create
    agent_start
    wait_state a Held ReleasedBeforeAdoption
    agent_restart
    wait_state a Held ReleasedBeforeAdoption
    still_released
    disk_intact

    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "a Failed PV: no wipe until release --wipe" {
    tenant_block
    # The control plane fails a released PV that it can neither recycle nor leave to a provisioner.
    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Recycle"}}'
    claim_delete
    wait_pv "$pv" Failed
    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'
    agent_round
    wait_state a Held VolumeFailed
    disk_intact

    agent_command release "$pv" --wipe
    wait_zeroed
}
