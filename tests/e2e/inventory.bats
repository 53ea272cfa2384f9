#!/usr/bin/env bats
# The LocalVolumeNode: what an operator sees and orders with kubectl alone.

load ../lib/e2e

# request_for ENTRY STATE ID ACTION: waits until the status shows the volume so, and prints a request pinned to it.
request_for() {
    wait_inventory "$(volume_filter "$1") | select(.state == \"$2\") |
        {id: \"$3\", action: \"$4\", volume: .name, identity} + if .token then {token} else {} end"
}

# submit REQUEST...: replaces the requests in the spec.
submit() {
    local IFS=,
    api PATCH "$INVENTORIES/$NODE" "{\"spec\": {\"requests\": [$*]}}" >/dev/null
}

# outcome ID
outcome() { wait_inventory ".requests[]? | select(.id == \"$1\") | \"\\(.outcome) \\(.message // \"\")\""; }

lose_status() { api PATCH "$INVENTORIES/$NODE/status" '{"status": {"requests": null}}' >/dev/null; }

# held_disk ENTRY: prints the device.
held_disk() {
    local device
    device=$(disk_create) && mkfs.ext4 -q "$device" && ln -s "$device" "$DISKS/$1" && echo "$device"
}

setup() { e2e_setup && config_class "volumeMode: Block"; }

@test "kubectl shows the counts, and why an entry has no PV" {
    for name in a b c; do disk_link "$name" >/dev/null; done
    held_disk old >/dev/null
    mkdir "$DISKS/plain"
    agent_start
    claim_bind "$(pv_name a)"
    wait_inventory '.free == 2 and .claimed == 1 and .held == 1'

    table=$(kubectl get localvolumenodes "$NODE" | tr -s ' ')
    contains "$table" "NAME READY FREE CLAIMED WIPING HELD AGE"
    contains "$table" "$NODE true 2 1 0 1 "
    contains "$(wait_inventory "$(volume_filter old) | .remedy")" "release $(pv_name old)"
    equal "$(wait_inventory "$(volume_filter plain) | [.state, .reason]")" '["Skipped","NotAMountPoint"]'
    equal "$(object_get "$INVENTORIES/$NODE" '.metadata.ownerReferences[0].uid')" "$(node_get .metadata.uid)"

    api DELETE "$INVENTORIES/$NODE" >/dev/null
    wait_inventory '.free == 2'
}

@test "requests cordon, uncordon, keep data and forget; one with a wrong pin does nothing" {
    disk_link a >/dev/null
    kept=$(held_disk kept)
    gone=$(disk_link gone)
    sum=$(disk_sum "$kept")
    agent_start
    claim_bind "$(pv_name gone)"
    disk_detach "$gone"

    cordon=$(request_for a Available 1 Cordon)
    keep=$(request_for kept Held 2 ReleaseKeepData)
    submit "$(jq '.id = "other" | .identity += "x"' <<<"$cordon")" \
        "$(jq '.id = "bare" | .action = "ReleaseWipe" | del(.token)' <<<"$keep")" \
        "$(jq '.id = "claim" | .claim = "nonsense"' <<<"$keep")" \
        "$cordon" "$(jq '.claim = "db/data-0"' <<<"$keep")" "$(request_for gone Missing 3 Forget)"
    equal "$(wait_inventory '.requests | select(length == 6) | map(.outcome)')" '["Refused","Refused","Refused","Done","Done","Done"]'
    contains "$(outcome other)" "no volume has this name and identity"
    contains "$(outcome bare)" "token"
    contains "$(outcome claim)" "NAMESPACE/NAME"
    wait_state a Cordoned
    wait_object "$PVS/$(pv_name kept)" '.spec.claimRef.name == "data-0"'
    equal "$(disk_sum "$kept")" "$sum"
    wait_object "$PVS/$(pv_name gone)" .metadata.deletionTimestamp

    submit "$(request_for a Cordoned 4 Uncordon)"
    equal "$(outcome 4)" "Done "
    wait_pv "$(pv_name a)"

    # The ledger remembers the cordon, although its outcome has left the status.
    agent_kill
    submit "$cordon"
    agent_start
    contains "$(outcome 1)" AlreadyDone
    wait_state a Available
}

@test "a wipe request never strikes twice: not a later tenant, nor after a crash, a lost ledger or a restored one" {
    disk=$(held_disk a)
    agent_start
    wipe=$(request_for a Held 1 ReleaseWipe)
    cp -a "$(agent_state_dir)" "$WORK/backup"
    submit "$wipe"
    equal "$(outcome 1)" "Done "
    claim_bind "$(pv_name a)"
    disk_is_zero "$disk"

    # The next tenant's data comes to be held just as the first's was.
    mkfs.ext4 -q "$disk"
    sum=$(disk_sum "$disk")
    pv_patch "$(pv_name a)" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    claim_delete
    wait_state a Retained
    pv_delete "$(pv_name a)"
    wait_state a Held
    submit "$wipe" "$(jq '.id = "copy"' <<<"$wipe")"
    contains "$(outcome copy)" "Refused the token is not the volume's present one"
    submit "$wipe"

    # replay OUTCOME COMMAND...
    replay() {
        agent_kill
        lose_status
        "${@:2}"
        agent_start
        contains "$(outcome 1)" "$1"
        wait_state a Held
        equal "$(disk_sum "$disk")" "$sum"
    }
    restore() { rm -r "$(agent_state_dir)" && cp -a "$WORK/backup" "$(agent_state_dir)"; }
    replay AlreadyDone true
    replay Refused restore
    replay Refused rm -r "$(agent_state_dir)"
}

@test "without the CRD the agent carries on, and it notices one that is installed later" {
    crd=$ROOT/packaging/chart/base/crd.yaml
    e2e_own_cluster
    kubectl delete -f "$crd"
    disk_link a >/dev/null
    config_class "volumeMode: Block" -- "minResyncPeriod: 1s"
    agent_start
    wait_log "no LocalVolumeNode is kept: the cluster has no such kind"
    wait_capacity 16Mi 16Mi
    wait_for agent_http /ready
    contains "$("$LOCALVOL" status --cluster --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig")" "$NODE"

    kubectl create --validate=false -f "$crd"
    wait_inventory '.free == 1'
    equal "$(agent_log | grep -c 'no LocalVolumeNode is kept')" 1
}
