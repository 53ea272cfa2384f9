#!/usr/bin/env bats
# What a script that gives orders relies on.
# shellcheck disable=SC2034,SC2153 # the harness has these variables

load ../lib/e2e
load ../lib/dynamic
load ../lib/recovery

retained_tenant() {
    storage_create "$1"
    agent_start
    pv=$(tenant_create data)
    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    claim_delete
    wait_state "$pv" Retained
}

claim_is_corrected() {
    retained_tenant "$1"
    outcome Done release "$pv" --keep-data --claim "$NAMESPACE/dtaa"
    wait_object "$PVS/$pv" '.spec.claimRef.name == "dtaa"'
    outcome AlreadyDone release "$pv" --keep-data --claim "$NAMESPACE/dtaa"
    wait_state "$pv" Claimed
    outcome Done release "$pv" --keep-data --claim "$NAMESPACE/data"
    wait_object "$PVS/$pv" '.spec.claimRef.name == "data"'
    request data Block 8Mi
    has_own_data data
    outcome AlreadyDone release "$pv" --keep-data --claim "$NAMESPACE/data"
    refusal InUse release "$pv" --keep-data --claim "$NAMESPACE/other"
    refusal InUse release "$NAMESPACE/data" --wipe
    has_own_data data
}

@test "a mistyped claim is corrected, until a claim has the volume" { claim_is_corrected static; }
@test "a mistyped claim is corrected in a pool" { claim_is_corrected partition; }

@test "a wipe that is ordered again succeeds, but never reaches the next tenant" {
    retained_tenant static
    outcome Done release "$NAMESPACE/data" --wipe
    wait_state "$pv" Available
    outcome AlreadyDone release "$pv" --wipe
    claim_bind "$pv" next
    wait_state "$pv" Claimed
    disk_fill "$(pv_path "$pv")"
    refusal InUse release "$pv" --wipe
    disk_has "$(pv_path "$pv")"
}

@test "an order that removed its volume can be repeated, also after a restart" {
    retained_tenant partition
    outcome Done release "$pv" --wipe
    wait_status "all(.volumes[]; .name != \"$pv\")"
    agent_restart
    wait_ready
    wait_for outcome AlreadyDone release "$pv" --wipe
    refusal NoSuchVolume release "${pv}0" --wipe
}

@test "cordon, uncordon and retire say whether they changed anything" {
    local order
    storage_create static
    agent_start
    wait_state a Available
    for order in cordon uncordon retire; do
        outcome Done "$order" "$DISKS/a"
        outcome AlreadyDone "$order" "$DISKS/a"
    done
}

@test "each kind of refusal has its reason in JSON" {
    storage_create static
    refusal AgentDown status
    refusal AgentDown release "$DISKS/a" --wipe
    agent_start
    wait_state a Available
    refusal NoSuchVolume cordon nothing
    refusal BadUsage release "$DISKS/a"
    refusal InUse forget "$DISKS/a"
    equal "$("$LOCALVOL" retire "$DISKS/a" --wipe --json --state-dir "$(agent_state_dir)" </dev/null | jq -r .reason)" NotConfirmed
}

@test "retire gives up after its timeout, and the order stands" {
    local disk
    class_create "$CLASS"
    disk=$(disk_link a 64M)
    disk_without_discard "$disk"
    disk_fill "$disk"
    config_class 'volumeMode: Block' 'wipeRateLimit: 256Ki'
    agent_start
    wait_state a Held
    refusal TimedOut retire "$disk" --wipe --timeout 1s
    config_class 'volumeMode: Block'
    agent_restart
    wait_state a Retired
    disk_is_zero "$disk"
}

@test "retire --all --wipe fails while another node's pool has data" {
    storage_create partition
    agent_start
    tenant_create data
    agent_stop
    AGENT=b NODE=$NODE-b
    node_create
    agent_start
    wait_status 'any(.volumes[]; .reason == "ForeignPool")'
    refusal Incomplete retire --all --wipe
    disk_has "$DISKS/pool" data-of-data
    agent_command retire "$DISKS/pool" --wipe
    agent_command retire --all --wipe
    not disk_has "$DISKS/pool" data-of-data
}

@test "a node is retired as the manual says" {
    local node=$NODE
    storage_create static
    agent_start
    pv=$(tenant_create data)
    local path
    path=$(pv_path "$pv")
    runbook operations retire-node
    object_absent "$NODES/$node" || wait_for eval "$(docs_block operating/operations retire-node | tail -n 1)"
    disk_is_zero "$path"
    equal "$(pv_count)" 0
    object_absent "$NODES/$node"
}

@test "a held volume is found and wiped through its LocalVolumeNode, as the manual says" {
    local block
    storage_create static
    disk_fill "$DISKS/a"
    agent_start
    wait_inventory '.held == 1'
    cd "$WORK"
    for block in why request; do
        contains "$(eval "$(docs_block operating/capacity "$block" | sed "s/ n7 / $NODE /; s|/mnt/disks/ssd1|$DISKS/a|")")" \
            "$([[ $block == why ]] && echo NotZero || echo patched)"
    done
    wait_state a Available
    disk_is_zero "$DISKS/a"
}
