#!/usr/bin/env bats
# Capacity objects, usage, and the sums over a cluster.

load ../lib/e2e

capacity_get() { capacity_list | jq -cr ".items[0] | $1"; }
cluster_status() { "$LOCALVOL" status --cluster --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig" "$@"; }

@test "the capacity object follows the volumes, is repaired, and goes with its class" {
    config_class "volumeMode: Block"
    disk_link a 16M >/dev/null
    disk_link b 32M >/dev/null
    agent_start
    wait_capacity 48Mi 32Mi
    equal "$(capacity_get .nodeTopology)" "{\"matchLabels\":{\"kubernetes.io/hostname\":\"host-$NODE\"}}"
    equal "$(capacity_get '.metadata.ownerReferences[] | .kind + " " + .uid')" "Node $(node_get .metadata.uid)"

    claim_bind "$(pv_name b)"
    wait_capacity 16Mi 16Mi
    agent_command cordon --all
    wait_capacity 0 0
    agent_command uncordon --all
    wait_capacity 16Mi 16Mi

    name=$(capacity_get .metadata.name)
    api PATCH "$CAPACITIES/$name" '{"capacity": "1Ti"}' >/dev/null
    wait_capacity 16Mi 16Mi
    api DELETE "$CAPACITIES/$name" >/dev/null
    wait_capacity 16Mi 16Mi

    # A restart writes nothing. The stale object shows when the new agent has had its say.
    version=$(capacity_get .metadata.resourceVersion)
    agent_stop
    api POST "$CAPACITIES" "{metadata: {name: zz-$ID, labels: {localvol.io/node: $NODE}}, storageClassName: gone}" >/dev/null
    agent_start
    wait_for object_absent "$CAPACITIES/zz-$ID"
    equal "$(capacity_get .metadata.resourceVersion)" "$version"

    node_patch '{"metadata": {"labels": {"slot": "7"}}}'
    config_class "volumeMode: Block" -- "topologyKeys: [kubernetes.io/hostname, slot]"
    wait_json '[.items[].nodeTopology.matchLabels.slot] == ["7"]' capacity_list
    api DELETE "$CLASSES/$CLASS" >/dev/null
    wait_no_capacity
}

@test "sibling binds count once, and usage is current in the status and the metrics" {
    config_class
    DISKS=$WORK disk_mount shared 64M >/dev/null
    for name in a b; do
        mkdir "$WORK/shared/$name" "$DISKS/$name"
        mount --bind "$WORK/shared/$name" "$DISKS/$name"
    done
    agent_start
    wait_pv "$(pv_name a)"
    wait_pv "$(pv_name b)"
    size=$(pv_get "$(pv_name a)" .spec.capacity.storage)
    wait_capacity "$size" "$size"

    claim_bind "$(pv_name a)"
    dd if=/dev/urandom of="$DISKS/a/data" bs=1M count=3 conv=fsync status=none
    read -r used inodes < <(df -B1 --output=used,iused "$DISKS/a" | tail -n 1)
    wait_status ".classes[0] | .usage.usedBytes == $used and .usage.usedInodes == $inodes and .volumes == 2"
    equal "$(agent_status | jq '.classes[0].capacityBytes')" "$(volume_get a .capacityBytes)"
    metrics=$(agent_http /metrics)
    contains "$metrics" "localvol_class_used_bytes{class=\"$CLASS\"} $used"
    contains "$metrics" "localvol_volume_used_inodes{volume=\"$(pv_name a)\",class=\"$CLASS\",path=\"$DISKS/a\"} $inodes"

    agent_signal HUP
    wait_inventory ".classes[0].usage.usedBytes == $used"
}

@test "status --cluster sums by class and node" {
    config_class "volumeMode: Block"
    disk_link a 16M >/dev/null
    disk_link b 32M >/dev/null
    agent_start
    node_create "$NODE-b"
    mkdir "$WORK/b.disks"
    DISKS=$WORK/b.disks CONFIG=$WORK/etc/b.yaml config_class "volumeMode: Block"
    DISKS=$WORK/b.disks disk_link c 64M >/dev/null
    AGENT=b NODE=$NODE-b CONFIG=$WORK/etc/b.yaml agent_start
    claim_bind "$(pv_name a)"

    wait_json "[.classes[] | select(.name == \"$CLASS\") | .nodes, .volumes, .states.Claimed,
        ((.capacityBytes, .availableBytes, .maximumVolumeBytes) / 1048576)] == [2, 3, 1, 112, 96, 64]" cluster_status --json
    table=$(cluster_status | tr -s ' ')
    contains "$table" "$CLASS 3 112 MiB 96 MiB 64 MiB "
    contains "$table" "$NODE-b $CLASS 1 64 MiB 64 MiB 64 MiB"

    # Without a LocalVolumeNode, a node's capacity objects still tell what is free.
    NODE=$NODE-b wait_capacity 64Mi 64Mi
    AGENT=b agent_stop
    api DELETE "$INVENTORIES/$NODE-b" >/dev/null
    equal "$(cluster_status --json | jq -c ".nodes[] | select(.name == \"$NODE-b\") | .classes")" \
        "[{\"name\":\"$CLASS\",\"availableBytes\":67108864,\"maximumVolumeBytes\":67108864}]"
}

@test "without the rights for capacity and inventory the agent says so once, stays ready, and tries again at a rescan" {
    rbac=/apis/rbac.authorization.k8s.io/v1
    grant() {
        object_create "$rbac/clusterroles" "$ID-$1" "{metadata: {name: $ID-$1}, rules: [$2]}"
        object_create "$rbac/clusterrolebindings" "$ID-$1" "{metadata: {name: $ID-$1}, roleRef: {kind: ClusterRole, name: $ID-$1},
            subjects: [{kind: ServiceAccount, name: limited, namespace: $NAMESPACE}]}"
    }
    failures() { agent_http /metrics | awk '/^local_volume_provisioner_apiserver_requests_failed_total.*"(list|create)"/ {n += $2} END {print n}'; }
    api POST "/api/v1/namespaces/$NAMESPACE/serviceaccounts" "metadata: {name: limited}" >/dev/null
    grant base '{apiGroups: ["", storage.k8s.io], resources: [persistentvolumes, nodes, events, storageclasses], verbs: ["*"]}'
    kubeconfig_print "$(account_token "$NAMESPACE" limited)" >"$WORK/kubeconfig"
    config_class "volumeMode: Block"
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start
    wait_log "capacity is not published: csistoragecapacities.storage.k8s.io is forbidden"
    wait_log "no LocalVolumeNode is kept: localvolumenodes.localvol.io"
    wait_ready
    before=$(failures)
    disk_link a >/dev/null
    wait_pv "$(pv_name a)"
    equal "$(failures)" "$before"

    # Now it may read them, but not write.
    optional='apiGroups: [storage.k8s.io, localvol.io], resources: [csistoragecapacities, localvolumenodes, localvolumenodes/status]'
    rescan_until() { agent_signal HUP && WAIT=1 "$@"; }
    grant read "{$optional, verbs: [list, watch]}"
    wait_for rescan_until wait_log "cannot publish capacity"
    grant write "{$optional, verbs: [create, update]}"
    wait_for rescan_until wait_capacity 16Mi 16Mi
    wait_for rescan_until wait_inventory '.free == 1'
    equal "$(agent_log | grep -c 'capacity is not published')" 1
    equal "$(agent_log | grep -c 'cannot publish capacity')" 1
    agent_http /ready
}
