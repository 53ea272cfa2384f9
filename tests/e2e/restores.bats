#!/usr/bin/env bats
# The cluster goes back in time, or a script takes a claimRef away, and the disks stay as they are.
# bats file_tags=long
# shellcheck disable=SC2034,SC2154 # $sum and $link are shared with hazards.bash

load ../lib/hazards

# pv_save: prints $pv as a backup tool keeps it.
pv_save() { pv_get "$pv" 'del(.status, .metadata.uid, .metadata.resourceVersion, .metadata.managedFields)'; }
pv_restore() { object_create "$PVS" "$pv" "$1"; }

# Removes $pv as if it had never been, while no agent looks.
pv_erase() { pv_delete "$pv" && { pv_patch "$pv" '{"metadata": {"finalizers": null}}' || true; } && wait_for pv_absent "$pv"; }

# restore_unseen SAVED: stops the agent, replaces $pv by the copy, and binds it to a new claim of the old name.
restore_unseen() {
    agent_stop
    claim_delete
    pv_erase
    pv_restore "$1"
    claim_bind "$pv"
}

@test "a PV that etcd brings back as Available is withdrawn from the data written since" {
    e2e_own_cluster
    config_class "volumeMode: Block"
    disk=$(disk_link a) pv=$(pv_name a)
    agent_start
    wait_pv "$pv"
    policy_set Retain # under which a claimRef that an operator cleared would keep the PV on offer
    etcd_backup
    claim_bind "$pv"
    wait_stamped
    disk_poke "$disk"

    etcd_restore
    wait_withdrawn NotZero
    disk_has "$disk"
}

@test "a claim that etcd brings back to another tenant's data is warned, shut out, and wipes nothing" {
    e2e_own_cluster
    selected_block
    agent_start
    wait_selected
    claim_bind "$pv" first
    wait_stamped
    etcd_backup
    claim_delete first
    wait_recycled
    claim_bind "$pv" second
    wait_state "$pv" Claimed
    disk_fill "$disk"
    sum=$(disk_sum "$disk")

    etcd_restore
    wait_warning first OtherData "wipes nothing"
    wait_for not test -e "$link"
    claim_delete first
    wait_state "$pv" Held OtherData
    disk_intact

    # The hold is on the PV too.
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/hold"] == "OtherData"'
    agent_stop
    rm -r "$(agent_state_dir)"
    agent_start
    wait_state "$pv" Held OtherData
    disk_intact
    PV_UID=$(pv_uid "$pv")
    agent_command release "$pv" --wipe
    wait_zeroed
}

@test "a PV that is made again from a copy of when it was Available is withdrawn" {
    config_class "volumeMode: Block"
    disk=$(disk_link a) pv=$(pv_name a)
    agent_start
    wait_pv "$pv"
    saved=$(pv_save)
    claim_bind "$pv"
    wait_state a Claimed
    disk_poke "$disk"
    agent_stop
    claim_delete
    pv_erase
    pv_restore "$saved"

    agent_start
    wait_withdrawn NotZero
    disk_has "$disk"
}

@test "a new claim with the name of the last one is a stranger to a copy from before that one" {
    config_class "volumeMode: Block"
    disk=$(disk_link a) pv=$(pv_name a)
    agent_start
    wait_pv "$pv"
    saved=$(pv_save)
    claim_bind "$pv"
    wait_stamped
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    restore_unseen "$saved"

    agent_start
    wait_warning data OtherData "wipes nothing"
    run agent_command release a --keep-data --claim "$NAMESPACE/other"
    equal "$status" 1
    contains "$output" "is claimed by $NAMESPACE/data, not by $NAMESPACE/other"
    claim_delete
    wait_state a Held OtherData
    disk_intact
}

@test "a claim with the name of the last one is a stranger too once the claimRef was cleared under Delete" {
    tenant_block
    saved=$(pv_save | jq -c 'del(.spec.claimRef)')
    restore_unseen "$saved"

    agent_start
    wait_warning data OtherData "wipes nothing"
    claim_delete
    wait_state a Held OtherData
    disk_intact
}

@test "a PV that is restored with its claim goes on as before, and its release wipes it" {
    tenant_block
    wait_stamped
    saved=$(pv_save | jq -c 'del(.spec.claimRef.uid, .spec.claimRef.resourceVersion)')
    agent_stop
    claim_delete
    pv_erase
    agent_start
    wait_withdrawn NotZero

    pv_restore "$saved"
    wait_state a Claimed
    claim_bind "$pv"
    wait_stamped
    equal "$(volume_get a '[.state, .reason]')" '["Claimed",null]'
    disk_intact
    claim_delete
    wait_zeroed
}

@test "a copy that keeps the binder's mark and is bound unseen needs an operator's word" {
    tenant_block
    wait_stamped
    saved=$(pv_save | jq -c 'del(.spec.claimRef.uid, .spec.claimRef.resourceVersion)')
    restore_unseen "$saved"

    agent_start
    wait_warning data OtherData "wipes nothing"
    agent_command release "$pv" --keep-data
    equal "$(volume_get a '[.state, .reason]')" '["Claimed",null]'
    disk_intact
    claim_delete
    wait_zeroed
}

@test "a claimRef that is cleared under Delete while the agent is down puts no data on offer" {
    tenant_block "onExistingData: Offer"
    wait_stamped
    agent_stop
    claim_delete
    wait_pv "$pv" Released
    claim_ref_clear
    wait_pv "$pv"
    agent_start
    wait_withdrawn NotZero
    disk_intact
}

@test "a claim that wins the race for such a PV is warned, until an operator gives it the data" {
    selected_block
    agent_start
    wait_selected
    claim_bind "$pv" first
    wait_stamped
    disk_fill "$disk"
    agent_stop
    claim_delete first
    wait_pv "$pv" Released
    claim_ref_clear
    claim_bind "$pv" second

    agent_start
    wait_warning second OtherData "someone else's data"
    wait_for not test -e "$link"
    agent_command release "$pv" --keep-data --claim "$NAMESPACE/second"
    wait_for test -e "$link"
    disk_has "$link"
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/hold"] == null'
    claim_delete second
    wait_zeroed
}

@test "a claimRef that is cleared under Retain while the agent is down passes the data on" {
    tenant_block
    wait_stamped
    agent_stop
    policy_set Retain
    claim_delete
    wait_pv "$pv" Released
    claim_ref_clear
    agent_start
    wait_ready
    agent_round
    wait_state a Available
    equal "$(pv_uid "$pv")" "$PV_UID"
    claim_bind "$pv" next
    wait_stamped
    equal "$(volume_get a '[.state, .reason]')" '["Claimed",null]'
    disk_intact
}
