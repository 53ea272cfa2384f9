#!/usr/bin/env bats
# An operator asks for Retain, on a StorageClass or on a PV.

load ../lib/hazards

# class_remake POLICY
class_remake() { api DELETE "$CLASSES/$CLASS" >/dev/null && class_create "$CLASS" "reclaimPolicy: $1"; }

on_offer() {
    config_class "volumeMode: Block"
    disk=$(disk_link a) pv=$(pv_name a)
    agent_start
    wait_pv "$pv"
}

@test "unclaimed PVs follow a StorageClass that is made again, both ways, and claimed ones do not" {
    tenant_block
    disk_link b
    wait_pv "$(pv_name b)"
    class_remake Retain
    pv=$(pv_name b) wait_policy Retain
    equal "$(pv_get "$pv" .spec.persistentVolumeReclaimPolicy)" Delete
    class_remake Delete
    pv=$(pv_name b) wait_policy Delete
}

@test "so do those of upstream" {
    disk_link a
    pv=$(pv_name a)
    pv_create_upstream a Block
    class_remake Retain
    config_class "volumeMode: Block"
    agent_start
    wait_policy Retain
}

@test "a claim that binds before the agent has followed the class is retained too" {
    on_offer
    agent_stop
    class_remake Retain
    claim_bind "$pv"
    disk_fill "$disk"
    claim_delete
    wait_pv "$pv" Released
    agent_start
    wait_state a Retained
    wait_policy Retain
    disk_has "$disk"

    policy_set Delete
    wait_zeroed
}

@test "a Retain that was set by hand outlasts changes of the class, and the PV's replacement" {
    on_offer
    policy_set Retain
    wait_for ledger_says .retain
    for policy in Retain Delete; do
        uid=$(pv_uid "$pv")
        class_remake "$policy"
        wait_new_pv "$pv" "$uid"
        equal "$(pv_get "$pv" .spec.persistentVolumeReclaimPolicy)" Retain
    done
    agent_command cordon "$pv"
    wait_state a Cordoned
    agent_command uncordon "$pv"
    wait_pv "$pv"
    equal "$(pv_get "$pv" .spec.persistentVolumeReclaimPolicy)" Retain

    # It was meant for that offer, and not for every later one.
    claim_bind "$pv"
    claim_delete
    wait_state a Retained
    agent_command release "$pv" --wipe --yes
    wait_recycled
    equal "$(pv_get "$pv" .spec.persistentVolumeReclaimPolicy)" Delete
}
