#!/usr/bin/env bats
# Dynamic provisioning with the scheduler, the controller and several agents.

load ../lib/e2e
load ../lib/dynamic

# on NAME COMMAND...: for the node $NODE-NAME, which has an agent, a configuration and disks of its own.
on() { AGENT=$1 NODE=$NODE-$1 CONFIG=$WORK/$1.yaml DISKS=$WORK/$1-disks "${@:2}"; }

node_with_pool() {
    mkdir "$DISKS"
    node_create "$NODE"
    pool_disk a "$1" >/dev/null
    config_partition
    echo "storageCapacity: $2" >>"$CONFIG"
    agent_start
}

three_nodes() {
    on a node_with_pool 10M "$1"
    on b node_with_pool 34M "$1"
    on c node_with_pool 66M "$1"
    CONFIG=$WORK/a.yaml controller_start
    on a wait_capacity 8Mi 8Mi
    on b wait_capacity 32Mi 32Mi
    on c wait_capacity 64Mi 64Mi
}

workload() { claim_create "$1" Block "$2" && pod_create "$1" "$1" Block; }

@test "pods land only where there is room" {
    three_nodes Enforce
    wait_object "$DRIVER" .spec.storageCapacity

    workload large 60Mi
    equal "$(pod_node large)" "$NODE-c"
    on c wait_capacity 4Mi 4Mi
    workload medium 30Mi
    equal "$(pod_node medium)" "$NODE-b"
    on b wait_capacity 2Mi 2Mi
    workload small 8Mi
    equal "$(pod_node small)" "$NODE-a"
    on a wait_capacity 0 0

    workload late 40Mi
    wait_event late '.message | test("did not have enough free storage")'
    pod_delete large
    claim_delete large
    on c wait_capacity 64Mi 64Mi
    api PATCH "/api/v1/namespaces/$NAMESPACE/pods/late" '{"metadata": {"labels": {"try": "again"}}}' >/dev/null
    equal "$(pod_node late)" "$NODE-c"
}

@test "a claim that does not fit goes back to the scheduler, and is served by the next node" {
    three_nodes Publish
    claim_create data Filesystem 40Mi
    claim_select data "$NODE-b"
    wait_handed_back data
    wait_event data ".reason == \"NoRoom\" and (.message | test(\"40.* MiB does not fit.*$NODE-b.* 32.* MiB\"))"
    claim_select data "$NODE-c"
    equal "$(pv_get "$(claim_volume data)" '.metadata.labels["localvol.io/node"]')" "$NODE-c"
}

@test "fragmentation shows in maximumVolumeSize, and the smallest gap that fits is used" {
    disk=$(pool_disk a 22M)
    config_partition
    agent_start
    for claim in a:8 b:2 c:4 d:2; do provision "${claim%:*}" Block "${claim#*:}Mi"; done
    claim_delete a
    claim_delete c
    wait_capacity 16Mi 8Mi

    request big Block 9Mi
    wait_handed_back big
    provision e Block 3Mi
    equal "$(extents "$disk")" "9+2 11+3 15+2"
    wait_capacity 13Mi 8Mi
}

@test "50 claims at once get extents of their own, on disks of either sector size" {
    first=$(pool_disk a 52M)
    second=$(pool_disk b 72M --sector-size 4096)
    config_partition
    agent_start
    wait_free 120
    requests=()
    for i in {1..50}; do
        request "c$i" Block "$((i % 3 + 1))Mi" &
        requests+=($!)
    done
    wait "${requests[@]}"
    wait_json '[.items[] | select(.status.phase == "Bound")] | length == 50' pv_list
    wait_free 19

    # Each volume is filled with its own name. Were two to overlap, one would lose.
    mapfile -t links < <(pv_list | jq -r '.items[].spec.local.path')
    for link in "${links[@]}"; do disk_fill "$link" "$link"; done
    for link in "${links[@]}"; do equal "$(disk_read "$link" | sed '$d' | uniq)" "$link"; done
    equal "$(wc -w <<<"$(extents "$first") $(extents "$second")")" 50

    api DELETE "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims" >/dev/null
    wait_free 120
    not disk_has "$first" /links/
    not disk_has "$second" /links/
}
