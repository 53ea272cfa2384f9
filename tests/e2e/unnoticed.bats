#!/usr/bin/env bats
# Troubles that nothing in Kubernetes would report.

load ../lib/e2e
load ../lib/dynamic
load ../lib/recovery

controller_metric() { as_controller agent_http /metrics | grep "^$1" | grep -F -- "$2"; }

@test "an agent that is down has no room and no claims, until it is back" {
    storage_create partition
    echo 'minResyncPeriod: 1s' >>"$CONFIG"
    agent_start
    controller_start
    wait_leading
    wait_capacity 30Mi 30Mi
    wait_inventory .ready

    agent_kill
    request data Block 8Mi
    wait_inventory '.agentDown and (.ready | not) and .lastSeen'
    wait_capacity 0 0
    wait_handed_back data
    wait_for controller_metric localvol_agent_down "$NODE"

    agent_start
    wait_inventory '.ready and (.agentDown | not)'
    wait_capacity 30Mi 30Mi
    wait_for not controller_metric localvol_agent_down "$NODE"
    claim_select data
    claim_volume data
}

@test "a claim on a deleted Node is told" {
    storage_create static
    agent_start
    controller_start
    tenant_create data
    agent_stop
    api DELETE "$NODES/$NODE" >/dev/null
    wait_for controller_metric localvol_claim_trouble NodeGone
    wait_warning data NodeGone takeover
}

@test "a disk that is mounted at hostDir itself is named, by the agent and by scan" {
    class_create "$CLASS"
    disk_mount top
    DISKS=$DISKS/top config_class
    agent_start
    wait_for eval 'agent_command status 2>&1 | grep -F "directory inside"'
    agent_command scan --json --config "$CONFIG" --node-name "$NODE" | jq -e 'any(.volumes[]; .reason == "MountedAtHostDir")'
}

@test "with a full state directory a claim is told, and goes back to the scheduler" {
    storage_create partition
    mkdir -p "$(agent_state_dir)"
    mount -t tmpfs -o size=256k,mode=700 tmpfs "$(agent_state_dir)"
    agent_start
    wait_capacity 30Mi 30Mi
    agent_stop
    not dd if=/dev/zero of="$(agent_state_dir)/filler" bs=4k
    agent_start
    request data Block 8Mi
    wait_warning data ProvisioningFailed LedgerUnwritable
    wait_handed_back data
    wait_capacity 0 0

    rm "$(agent_state_dir)/filler"
    wait_capacity 30Mi 30Mi
    claim_select data
    claim_volume data
}

@test "a claim that does not fit is told that the free space is in pieces" {
    storage_create partition
    agent_start
    provision a Block 10Mi
    provision b Block 10Mi
    claim_delete a
    wait_free 20
    request large Block 16Mi
    wait_json 'any(.items[]; .message | contains("not in one piece"))' claim_warnings large
}

@test "without quotas a directory does not report its neighbours' usage" {
    local pv
    storage_create directory
    agent_start
    pv=$(tenant_create small)
    head -c 20M /dev/zero >"$(pv_path "$(tenant_create large)")/ballast"
    sync -f "$DISKS/pool"
    agent_signal HUP
    wait_inventory 'any(.classes[]; .usage.usedBytes >= 20971520)'
    equal "$(volume_get "$pv" .usage)" null
}

@test "a claim with a data source in a static class is warned that nothing is copied" {
    storage_create static
    agent_start
    controller_start
    tenant_create data
    backup='dataSourceRef: {apiGroup: example.com, kind: Backup, name: any}'
    pv_patch "$(wait_json '.items[] | select(.status.phase == "Available") | .metadata.name' pv_list)" \
        '{"metadata": {"annotations": {"example.com/populated-from": "any"}}}'
    claim_create populated Block 8Mi "$backup"
    claim_volume populated
    disk_link c
    claim_create unserved Block 8Mi "$backup"
    wait_warning unserved DataSourceIgnored "it was empty"
    disk_link d
    claim_create copy Block 8Mi 'dataSource: {kind: PersistentVolumeClaim, name: data}'
    claim_volume copy
    wait_warning copy DataSourceIgnored "data source"
    not grep DataSourceIgnored <(claim_warnings data && claim_warnings populated)
}

@test "a spare disk or an empty pool that vanishes stays listed until it is forgotten" {
    local disk name
    storage_create partition
    agent_start
    wait_free 30
    disk=$(readlink "$DISKS/pool")
    disk_detach "$disk"
    rm "$DISKS/pool"
    name=$(WAIT=150 wait_json '.volumes[] | select(.reason == "SpareMissing") | .name' agent_status)
    agent_restart
    wait_state "$name" Missing SpareMissing
    agent_http /metrics | grep ^localvol_volume_state | grep SpareMissing
    outcome Done forget "$name"
    wait_status '.volumes == []'
    outcome AlreadyDone forget "$name"
}
