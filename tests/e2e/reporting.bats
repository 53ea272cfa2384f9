#!/usr/bin/env bats
# Metrics, probes, Events and the log.

load ../lib/e2e

# metric NAME [LABEL]: the sum of upstream's series of that name that have the label.
metric() {
    agent_http /metrics | awk -v name="local_volume_provisioner_$1" -v label="${2:-}" '
        ($1 == name || index($1, name "{") == 1) && (label == "" || index($0, label)) { sum += $NF; found = 1 }
        END { if (found) printf "%.0f\n", sum; else print "absent" }'
}

metric_is() { equal "$(metric "${@:2}")" "$1"; }

# Takes the agent through passes that change nothing, and proves by a last one that it has been through them.
stir() {
    for _ in 1 2 3 4 5; do
        mount --mkdir -t tmpfs unrelated "$WORK/unrelated"
        mkdir "$DISKS/ignored"
        node_patch "{\"metadata\": {\"annotations\": {\"beat\": \"$SRANDOM\"}}}"
        rmdir "$DISKS/ignored"
        umount "$WORK/unrelated"
    done
    touch "$DISKS/x-$1"
    wait_state "x-$1" Skipped
}

@test "the probes answer, and other paths do not" {
    config_class
    agent_start
    wait_for agent_http /ready
    agent_http /healthz
    run agent_http /nothing
    contains "$output" 404
}

@test "upstream's metrics count a whole cycle" {
    config_class "volumeMode: Block"
    disk_link a 16M
    disk_link b 32M
    agent_start
    wait_pv "$(pv_name b)"
    claim_bind "$(pv_name a)"
    claim_delete
    wait_new_pv "$(pv_name a)" "$PV_UID"

    wait_for metric_is 3 persistentvolume_discovery_total 'mode="Block"'
    wait_for metric_is $((48 * 1024 * 1024)) persistentvolume_capacity_bytes 'mode="Block"'
    metric_is 3 persistentvolume_discovery_duration_seconds_count
    metric_is 1 persistentvolume_delete_total 'mode="Block"'
    metric_is 1 persistentvolume_delete_duration_seconds_count
    metric_is 1 proctable_succeeded
    metric_is 0 proctable_running
    metric_is 0 proctable_failed
    (($(metric apiserver_requests_total 'method="create"') >= 3))
    (($(metric apiserver_requests_duration_seconds_count 'method="delete"') >= 1))
}

@test "when nothing changes, nothing is logged or written" {
    config_class 'namePattern: "x-*"'
    disk_link x-free
    mkfs.ext4 -q "$(disk_link x-held)"
    mkdir "$DISKS/x-plain"
    agent_start
    wait_pv "$(pv_name x-free)"
    wait_state x-free Available
    wait_state x-held Held
    wait_ready
    stir first
    logged=$(agent_log | wc -l)
    version=$(pv_get "$(pv_name x-free)" .metadata.resourceVersion)

    stir second
    equal "$(agent_log | tail -n "+$((logged + 1))" | grep -v 'x-first\|x-second')" ""
    equal "$(agent_log | grep -c x-plain)" 1
    equal "$(pv_get "$(pv_name x-free)" .metadata.resourceVersion)" "$version"
}

@test "a lasting trouble is one Event on the PV and one on its claim, however often it is seen" {
    config_class 'namePattern: "x-*"'
    disk=$(disk_link x-a)
    pv=$(pv_name x-a)
    agent_start
    claim_bind "$pv" "$ID"
    wait_state x-a Claimed

    for round in 1 2; do
        rm "$DISKS/x-a"
        wait_state x-a Missing
        stir "$round"
        ln -s "$disk" "$DISKS/x-a"
        wait_state x-a Claimed
    done
    ours='.type == "Warning" and ((.source.component // .reportingComponent) | test("local"))'
    for name in "$pv" "$ID"; do
        wait_event "$name" "$ours"
        equal "$(events_about "$name" | jq -c "[.items[] | select($ours) | .count <= 2]")" '[true]'
    done
}

@test "the PVs of other nodes cause no requests" {
    config_class
    disk_link a
    agent_start
    wait_state a Available
    wait_ready
    # Readiness does not wait for the lists behind these.
    wait_capacity 16Mi 16Mi
    wait_inventory '.free == 1'
    reads() { echo "$(metric apiserver_requests_total 'method="get"') $(metric apiserver_requests_total 'method="list"')"; }
    before=$(reads)

    NODE=$NODE-other node_create
    for name in b c d; do
        NODE=$NODE-other pv_create_upstream "$name" Block
    done
    claim_bind "$(pv_name a)"
    wait_state a Claimed
    equal "$(reads)" "$before"
    equal "$(agent_status | jq '.volumes | length')" 1
}
