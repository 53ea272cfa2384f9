# shellcheck disable=SC2016,SC2153 # jq has variables too; NODES comes from the harness
load ../lib/e2e
load ../lib/snapshots
load policy

TAINT=sig-storage-local-static-provisioner/agent-not-ready
# Kubernetes deletes an object whose owner does not exist.
DOOMED='{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]}}'

@test "an agent makes PVs only for its own node" {
    node_patch "{\"metadata\": {\"labels\": {\"kubernetes.io/hostname\": \"$NODE\", \"zone\": \"$ID\"}}}"
    node_create "$NODE-b"
    NODE=$NODE-b node_patch "{\"metadata\": {\"labels\": {\"zone\": \"$ID\"}}}"
    policy_install
    create() { refused "$1" POST "$PVS" "$(pv_body "$NODE" "$2")"; }

    allowed POST "$PVS" "$(pv_body "$NODE")"
    allowed POST "$PVS" "$(pv_body "$NODE" "by(\"local-volume-provisioner-$NODE\")")"
    TOKEN=$(bound_token "$ID" Node "$NODE") allowed POST "$PVS" "$(pv_body "$NODE")"
    TOKEN=$(account_token "$NAMESPACE" "$ID") create "name no node" .

    for edit in "labelled(\"$NODE-b\")" 'del(.metadata.labels)' 'del(.metadata.annotations)' 'by("ebs.csi.aws.com")' \
        "by(\"local-volume-provisioner-$NODE-b\")" ".metadata.annotations[\"localvol.io/node-name\"] = \"$NODE-b\"" \
        "by(\"localvol.io\") | .metadata.annotations[\"localvol.io/node-name\"] = \"$NODE-b\"" \
        'del(.spec.local) | .spec.hostPath.path = "/etc"' 'del(.spec.local) | .spec.csi = {driver: "a.b", volumeHandle: "theirs"}'; do
        create "must be local or localvol.io, and labelled and annotated" "$edit"
    done

    for terms in "host(\"host-$NODE-b\")" "host(\$node), host(\"host-$NODE-b\")" \
        "host(\$node) | .matchExpressions[0].values += [\"host-$NODE-b\"]" 'host($node) | .matchExpressions[0].operator = "NotIn"' \
        '{matchFields: [{key: "metadata.name", operator: "In", values: [$node]}]}'; do
        create "must be pinned" "terms([$terms])"
        create "denied request" "checked | terms([$terms])"
    done
    create "also select the Node $NODE-b" 'checked | terms([host($id) | .matchExpressions[0].key = "zone"])'

    claim='.spec.claimRef = {namespace: "db", name: "data"}'
    create "may name a claim only" "$claim"
    create "may name a claim only" "$claim | .spec.claimRef.uid = \"1\""
    allowed POST "$PVS" "$(pv_body "$NODE" "$claim | .spec.persistentVolumeReclaimPolicy = \"Retain\"")"
    allowed POST "$PVS" "$(pv_body "$NODE" "$claim | .spec.claimRef.uid = \"1\" | by(\"localvol.io\")")"

    # A kubelet may change its own hostname label.
    node_patch "{\"metadata\": {\"labels\": {\"kubernetes.io/hostname\": \"host-$NODE-b\"}}}"
    wait_for create "also select the Node $NODE-b" "checked | terms([host(\"host-$NODE-b\")])"
}

@test "an agent cannot release, take over or delete another node's PV, and adopts only its own" {
    policy_install
    mine=$(pv_put "$NODE")
    upstream=$(pv_put "$NODE" '.metadata.name += "-up" | del(.metadata.labels, .metadata.annotations["localvol.io/node-name"])')
    stamp="{\"metadata\": {\"labels\": {\"localvol.io/node\": \"$NODE\"}}}"
    take="{\"metadata\": {\"labels\": {\"localvol.io/node\": \"$NODE\"},
        \"annotations\": {\"pv.kubernetes.io/provisioned-by\": \"local-volume-provisioner-$NODE\"}}}"

    for edit in . '.metadata.name += "-up" | del(.metadata.labels)' '.metadata.name += "-manual" | del(.metadata.labels, .metadata.annotations)' \
        '.metadata.name += "-dynamic" | del(.metadata.labels) | by("localvol.io")'; do
        theirs=$(pv_put "$NODE-b" "$edit | .spec.persistentVolumeReclaimPolicy = \"Retain\"")
        for patch in "$stamp" "$take" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}' \
            '{"spec": {"claimRef": {"namespace": "a", "name": "gone", "uid": "1"}}}' '{"metadata": {"annotations": {"localvol.io/identity": "x"}}}'; do
            refused "does not belong" PATCH "$theirs" "$patch"
        done
        refused "does not belong" DELETE "$theirs"
        refused "cannot patch" PATCH "$theirs/status" '{"status": {"phase": "Released"}}'
    done
    refused "cannot deletecollection" DELETE "$PVS"

    allowed PATCH "$upstream" "$stamp"
    allowed PATCH "$mine" '{"spec": {"capacity": {"storage": "2Gi"}}}'
    allowed DELETE "$mine"
    refused "labelled and annotated" PATCH "$mine" "{\"metadata\": {\"labels\": {\"localvol.io/node\": \"$NODE-b\"}}}"
    refused "labelled and annotated" PATCH "$mine" '{"metadata": {"labels": null}}'
    refused "labelled and annotated" PATCH "$mine" "${take//provisioner-$NODE/provisioner-$NODE-b}"
    refused "may not change" PATCH "$mine" '{"spec": {"claimRef": {"namespace": "db", "name": "data"}}}'
    refused "may not change" PATCH "$mine" "$take"
}

@test "an agent removes its own start-up taint, changes nothing else on a Node, and signs its Events" {
    kept='{"key": "kept", "effect": "NoSchedule"}'
    taints="{\"spec\": {\"providerID\": \"a://b\", \"taints\": [{\"key\": \"$TAINT\", \"effect\": \"NoSchedule\"}, $kept]}}"
    node_create "$NODE-b"
    node_patch "$taints"
    NODE=$NODE-b node_patch "$taints"
    policy_install --set removeNodeNotReadyTaint=true

    allowed PATCH "$NODES/$NODE" "{\"spec\": {\"taints\": [$kept]}}"
    refused "may only remove" PATCH "$NODES/$NODE-b" "{\"spec\": {\"taints\": [$kept]}}"
    refused "may only remove" PATCH "$NODES/$NODE" '{"spec": {"taints": null}}'
    refused "may only remove" PATCH "$NODES/$NODE" "{\"spec\": {\"taints\": [$kept, {\"key\": \"new\", \"effect\": \"NoExecute\"}]}}"
    refused "may only remove" PATCH "$NODES/$NODE" "{\"spec\": {\"taints\": [$kept], \"unschedulable\": true}}"
    for metadata in '"labels": {"pool": "db"}' '"labels": null' '"annotations": {"a": "b"}' '"finalizers": ["a.b/c"]' \
        '"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]'; do
        refused "may only remove" PATCH "$NODES/$NODE" "{\"metadata\": {$metadata}, \"spec\": {\"taints\": [$kept]}}"
    done
    refused "cannot delete" DELETE "$NODES/$NODE-b"

    events=/api/v1/namespaces/$NAMESPACE/events
    event=$(printf '%s\n' "metadata: {name: e}" "involvedObject: {kind: Pod, namespace: $NAMESPACE, name: p}" "source: {host: HOST}")
    allowed POST "$events" "${event/HOST/$NODE}"
    refused "only Events from" POST "$events" "${event/HOST/$NODE-b}"
    api POST "$events" "${event/HOST/$NODE-b}" >/dev/null
    refused "only Events from" PATCH "$events/e" "{\"source\": {\"host\": \"$NODE\"}}"
}

@test "the agent adopts, wipes, offers and removes its taint under the policy" {
    node_patch "{\"spec\": {\"taints\": [{\"key\": \"example.com/wait\", \"effect\": \"NoSchedule\"}]}}"
    config_class "volumeMode: Block" "selector: [{matchExpressions: [{key: rack, operator: Exists}]}]" -- \
        "removeNodeNotReadyTaint: true" "provisionerNotReadyNodeTaintKey: example.com/wait"
    policy_install -f "$CONFIG"
    disk=$(disk_link a)
    pv_create_upstream a Block
    claim_bind "$(pv_name a)"
    disk_fill "$disk"

    kubeconfig_print "$TOKEN" >"$WORK/kubeconfig"
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start --namespace "$NAMESPACE"
    wait_object "$PVS/$(pv_name a)" '.metadata.annotations["localvol.io/identity"]'
    wait_node '.spec.taints == null'
    claim_delete
    wait_new_pv "$(pv_name a)" "$PV_UID"
    disk_is_zero "$disk"
    disk_grow "$disk" 64M
    wait_object "$PVS/$(pv_name a)" '.spec.capacity.storage == "64Mi"'
    CAPACITIES=${CAPACITIES/localvol/$NAMESPACE} wait_capacity 64Mi 64Mi
    wait_inventory '.free == 1'
    wait_ready
    not grep -i 'denied\|forbidden' "$WORK/$AGENT/agent.log"
}

@test "nodes whose names are too long for a label, and alike, are kept apart" {
    stem=$ID.$(printf 'a%.0s' {1..60})
    NODE=$stem.one
    node_create "$NODE" "$ID-one"
    node_create "$stem.two" "$ID-two"
    node_patch "{\"metadata\": {\"labels\": {\"example.com/slot\": \"$ID\"}}}"
    config_class "volumeMode: Block" -- "topologyKeys: [example.com/slot]"
    policy_install -f "$CONFIG"
    disk_link a >/dev/null

    kubeconfig_print "$TOKEN" >"$WORK/kubeconfig"
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start --namespace "$NAMESPACE"
    claim_bind "$(pv_name a)"
    wait_inventory '.claimed == 1'
    wait_object "${CAPACITIES/localvol/$NAMESPACE}" '.items != []'
    claim_delete
    wait_new_pv "$(pv_name a)" "$PV_UID"
    not grep -i 'denied\|forbidden' "$WORK/$AGENT/agent.log"

    TOKEN=$(pod_token "$ID" "$stem.two")
    refused "does not belong" DELETE "$PVS/$(pv_name a)"
    refused "does not belong" PATCH "$PVS/$(pv_name a)" '{"spec": {"claimRef": {"namespace": "a", "name": "gone", "uid": "1"}}}'
    agent_stop
    pv_delete "$(pv_name a)"
}

@test "a host's certificate lets its agent work, and do nothing for another node" {
    config_class "volumeMode: Block"
    policy_install -f "$CONFIG"
    node_create "$NODE-b"
    theirs=$(pv_put "$NODE-b")
    disk=$(disk_link a)
    PATH=$KUBEBUILDER_ASSETS:$PATH KUBECONFIG=$LOCALVOL_CLUSTER/admin.kubeconfig KUBECACHEDIR=$(kubectl_cache) \
        "$ROOT/packaging/node-kubeconfig" "$NODE" "$ID" >"$WORK/kubeconfig"

    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start --namespace ''
    wait_object "${CAPACITIES/localvol/$NAMESPACE}" '.items != []'
    claim_bind "$(pv_name a)"
    disk_fill "$disk"
    claim_delete
    wait_new_pv "$(pv_name a)" "$PV_UID"
    disk_is_zero "$disk"
    wait_ready

    run kubectl --kubeconfig "$WORK/kubeconfig" delete --raw "$theirs"
    contains "$output" "does not belong to $NODE"
    run kubectl --kubeconfig "$WORK/kubeconfig" get --raw /api/v1/secrets
    contains "$output" "cannot list"
    run kubectl --as "$ID:node:$NODE-b" --as-group "$ID:nodes" delete --raw "$PVS/$(pv_name a)"
    contains "$output" "does not belong to $NODE-b"
    run kubectl --as somebody --as-group "$ID:nodes" delete --raw "$theirs"
    contains "$output" "name no node"
}

@test "an agent writes only the growth of its own bound claims into their status" {
    policy_install
    for name in "$NODE" "$NODE-b" pending; do
        claim_create "$name" Block 1Gi
        api PATCH "$(claim_path "$name")" "{\"metadata\": {\"labels\": {\"localvol.io/node\": \"${name/pending/$NODE}\"}}}" >/dev/null
        [[ $name == pending ]] || api PATCH "$(claim_path "$name")/status" '{"status": {"phase": "Bound", "capacity": {"storage": "1Mi"}}}' >/dev/null
    done
    grown='{"status": {"capacity": {"storage": "1Gi"}, "allocatedResources": {"storage": "1Gi"},
        "allocatedResourceStatuses": {"storage": "NodeResizePending"}, "conditions": [{"type": "Resizing", "status": "True"}]}}'
    allowed PATCH "$(claim_path "$NODE")/status" "$grown"
    for name in "$NODE-b" pending; do
        refused "growth of its own claims" PATCH "$(claim_path "$name")/status" "$grown"
    done
    for patch in '{"status": {"phase": "Lost"}}' '{"status": {"allocatedResources": {"storage": "1Ti"}}}' "$DOOMED" \
        '{"status": {"capacity": {"storage": "1Ki"}}}' '{"status": {"conditions": [{"type": "ModifyingVolume", "status": "True"}]}}' \
        '{"status": {"accessModes": ["ReadWriteMany"]}}' '{"metadata": {"labels": {"localvol.io/node": null}}}'; do
        refused "growth of its own claims" PATCH "$(claim_path "$NODE")/status" "$patch"
    done
}

@test "an agent hands back only its own claims, publishes only its own capacity and inventory, and orders nothing" {
    node_create "$NODE-b"
    policy_install
    for node in "$NODE" "$NODE-b"; do
        claim_create "$node" Block
        api PATCH "$(claim_path "$node")" "{\"metadata\": {\"labels\": {\"localvol.io/node\": \"$node\", \"app\": \"db\"},
            \"annotations\": {\"volume.kubernetes.io/selected-node\": \"$node\"}}}" >/dev/null
    done
    back='{"metadata": {"annotations": {"volume.kubernetes.io/selected-node": null}, "labels": {"localvol.io/node": null}}}'
    allowed PATCH "$(claim_path "$NODE")" "$back"
    refused "only hand its own claims back" PATCH "$(claim_path "$NODE-b")" "$back"
    refused "only hand its own claims back" PATCH "$(claim_path "$NODE-b")" "${back//null/\"$NODE\"}"
    for patch in "${back//null/\"$NODE-b\"}" "$DOOMED" '{"spec": {"volumeName": "any"}}' '{"metadata": {"labels": {"app": null}}}' \
        '{"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}}'; do
        refused "only hand its own claims back" PATCH "$(claim_path "$NODE")" "$patch"
    done
    refused "cannot delete" DELETE "$(claim_path "$NODE")"

    capacities=/apis/storage.k8s.io/v1/namespaces/$NAMESPACE/csistoragecapacities
    capacity() {
        jq -cn --arg node "$1" --arg uid "$(NODE=$1 node_get .metadata.uid)" '{
            metadata: {name: $node, labels: {"localvol.io/node": $node, "localvol.io/check-affinity": "true"},
                       ownerReferences: [{apiVersion: "v1", kind: "Node", name: $node, uid: $uid}]},
            storageClassName: "any", nodeTopology: {matchLabels: {"kubernetes.io/hostname": "host-\($node)"}}} | '"${2:-.}"
    }
    allowed POST "$capacities" "$(capacity "$NODE")"
    refused "labelled for and owned by" POST "$capacities" "$(capacity "$NODE" 'del(.metadata.ownerReferences)')"
    refused "denied request" POST "$capacities" "$(capacity "$NODE" '.nodeTopology = {}')"
    refused "also select the Node" POST "$capacities" "$(capacity "$NODE" '.nodeTopology.matchLabels[] += "-b"')"
    refused "must be for $NODE alone" POST "$capacities" \
        "$(capacity "$NODE" '.nodeTopology.matchLabels[] += "-b" | del(.metadata.labels["localvol.io/check-affinity"])')"
    api POST "$capacities" "$(capacity "$NODE-b")" >/dev/null
    refused "labelled for and owned by" DELETE "$capacities/$NODE-b"

    inventory() { echo "{\"apiVersion\": \"localvol.io/v1alpha1\", \"kind\": \"LocalVolumeNode\", \"metadata\": {\"name\": \"$1\"}${2:+, $2}}"; }
    order='"spec": {"requests": [{"id": "1", "action": "ReleaseWipe", "volume": "any"}]}'
    allowed POST "$INVENTORIES" "$(inventory "$NODE")"
    refused "its own LocalVolumeNode" POST "$INVENTORIES" "$(inventory "$NODE" "$order")"
    refused "its own LocalVolumeNode" POST "$INVENTORIES" "$(inventory "$NODE-b" "$order")"
    refused "its own LocalVolumeNode" POST "$INVENTORIES" "$(inventory "$NODE-b")"
    object_create "$INVENTORIES" "$NODE-b" "$(inventory "$NODE-b")"
    refused "its own LocalVolumeNode" PUT "$INVENTORIES/$NODE-b/status" "$(object_get "$INVENTORIES/$NODE-b" '.status.held = 1')"
    refused "cannot patch" PATCH "$INVENTORIES/$NODE-b" "{$order}"
}

@test "an agent renews only its own Lease, and the controller can only say that it is down" {
    local leases=/apis/coordination.k8s.io/v1/namespaces/$NAMESPACE/leases
    local capacities=/apis/storage.k8s.io/v1/namespaces/$NAMESPACE/csistoragecapacities
    lease() { echo "metadata: {name: $1, labels: {localvol.io/node: $2}}"; }
    policy_install
    allowed POST "$leases" "$(lease "$NODE" "$NODE")"
    refused "only the Lease of that name" POST "$leases" "$(lease "$NODE-b" "$NODE")"
    refused "only the Lease of that name" POST "$leases" "$(lease localvol-controller "$NODE")"
    api POST "$leases" "$(lease "$NODE-b" "$NODE-b")" >/dev/null
    refused "only the Lease of that name" PATCH "$leases/$NODE-b" '{"spec": {"leaseDurationSeconds": 1}}'

    api POST "$capacities" "{metadata: {name: room}, storageClassName: any, capacity: 1Gi, maximumVolumeSize: 1Gi}" >/dev/null
    object_create "$INVENTORIES" "$NODE" "{apiVersion: localvol.io/v1alpha1, kind: LocalVolumeNode, metadata: {name: $NODE}}"
    api PATCH "$INVENTORIES/$NODE/status" '{"status": {"ready": true, "held": 1, "volumes": [{"name": "a"}]}}' >/dev/null
    TOKEN=$(account_token "$NAMESPACE" "$ID-controller")
    wait_for refused "capacity to zero" PATCH "$capacities/room" '{"capacity": "2Gi"}'
    allowed PATCH "$capacities/room" '{"capacity": "0", "maximumVolumeSize": "0"}'
    allowed PATCH "$INVENTORIES/$NODE/status" '{"status": {"ready": false, "agentDown": true, "problems": ["down"]}}'
    refused "only mark an agent as down" PATCH "$INVENTORIES/$NODE/status" '{"status": {"ready": false, "held": 0}}'
    refused "only mark an agent as down" PATCH "$INVENTORIES/$NODE/status" '{"status": {"agentDown": false}}'
    refused "cannot patch" PATCH "$INVENTORIES/$NODE" '{"spec": {"requests": []}}'
}

@test "an agent adds records of its own erasures, and nobody changes one" {
    local erasures=/apis/localvol.io/v1alpha1/localvolumeerasures own="only add records of its own erasures"
    erasure() {
        jq -cn --arg id "$ID" --arg node "$NODE" '{apiVersion: "localvol.io/v1alpha1", kind: "LocalVolumeErasure",
            metadata: {name: $id, labels: {"localvol.io/node": $node}}, spec: {id: $id, node: $node, result: "Failed"}} | '"$1"
    }
    policy_install
    allowed POST "$erasures" "$(erasure .)"
    for edit in '.spec.node += "-b"' '.metadata.labels[] += "-b"' 'del(.metadata.labels)' '.spec.id = "other"' \
        '.metadata.finalizers = ["a.b/c"]' ". * $DOOMED"; do
        refused "$own" POST "$erasures" "$(erasure "$edit")"
    done

    object_create "$erasures" "$ID" "$(erasure .)"
    refused "cannot patch" PATCH "$erasures/$ID" '{"spec": {"result": "Succeeded"}}'
    refused "cannot delete" DELETE "$erasures/$ID"
    run api PATCH "$erasures/$ID" '{"spec": {"result": "Succeeded"}}'
    contains "$output" "cannot be changed"

    TOKEN=$(account_token "$NAMESPACE" "$ID-controller")
    refused "cannot create" POST "$erasures" "$(erasure '.metadata.name += "-b"')"
    allowed DELETE "$erasures/$ID"
}

@test "the controller's account labels claims, and cannot bring about a wipe" {
    policy_install
    claim_create data Block
    pv=$(pv_put "$NODE")
    TOKEN=$(account_token "$NAMESPACE" "$ID-controller")
    wait_for refused "only a claim's label" PATCH "$(claim_path data)" "$DOOMED"
    allowed PATCH "$(claim_path data)" "{\"metadata\": {\"labels\": {\"localvol.io/node\": \"$NODE\"}}}"
    allowed PATCH "$(claim_path data)" '{"metadata": {"annotations": {"localvol.io/companions": "1,2"}}}'
    refused "only a claim's label" PATCH "$(claim_path data)" '{"metadata": {"labels": {"app": "db"}}}'
    refused "only a claim's label" PATCH "$(claim_path data)" '{"spec": {"volumeName": "any"}}'
    refused "cannot delete" DELETE "$(claim_path data)"

    choose() { echo "{\"metadata\": {\"annotations\": {\"volume.kubernetes.io/selected-node\": $1}}}"; }
    claim_select data
    refused "only a claim's label" PATCH "$(claim_path data)" "$(choose null)"
    api PATCH "$(claim_path data)" '{"metadata": {"annotations": {"volume.kubernetes.io/storage-provisioner": "localvol.io"}}}' >/dev/null
    refused "only a claim's label" PATCH "$(claim_path data)" "$(choose '"other"')"
    refused "only a claim's label" PATCH "$(claim_path data)" '{"metadata": {"annotations": {"a": "b"}}}'
    allowed PATCH "$(claim_path data)" "$(choose null)"

    allowed PATCH "$pv" '{"metadata": {"annotations": {"localvol.io/cleanup": "1"}}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    allowed DELETE "$pv"
    released='.spec.claimRef = {namespace: "a", name: "gone", uid: "1"}'
    kept=$(pv_put "$NODE-b" "$released | .spec.persistentVolumeReclaimPolicy = \"Retain\"")
    refused "only set a PV to Retain" PATCH "$kept" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'
    refused "only set a PV to Retain" PATCH "$pv" "$(jq -n "$released")"
    refused "only set a PV to Retain" PATCH "$pv" '{"metadata": {"annotations": {"localvol.io/identity": "x"}}}'
    refused "only set a PV to Retain" PATCH "$pv" "$DOOMED"
    refused "only under Retain" DELETE "$(pv_put "$NODE-c" "$released")"
    refused "only local PVs" DELETE "$(pv_put "$NODE-d" 'del(.spec.local) | .spec.csi = {driver: "a.b", volumeHandle: "theirs"}')"
    refused "StorageClasses that it manages" DELETE "$CLASSES/$CLASS"
    refused "StorageClasses that it manages" PUT "$CLASSES/$CLASS" \
        "$(object_get "$CLASSES/$CLASS" '.metadata.labels["app.kubernetes.io/managed-by"] = "localvol"')"
    refused "only the CSIDriver" POST /apis/storage.k8s.io/v1/csidrivers '{"metadata": {"name": "other"}, "spec": {}}'
}

@test "without nodeCleanup, the controller names the PVs that share a volume's storage, and may write nothing else there" {
    shared() { echo "{\"metadata\": {\"annotations\": {\"localvol.io/shared-with\": $1}}}"; }
    config_class "volumeMode: Block"
    policy_install -f "$CONFIG"
    ours=$(pv_put "$NODE" 'terms([host("host-\($node)")])')
    pv_create_local "$ID-manual" /mnt/a Block Retain
    TOKEN=$(account_token "$NAMESPACE" "$ID-controller")

    wait_for refused "for localvol's own PVs" PATCH "$PVS/$ID-manual" "$(shared '"a"')"
    allowed PATCH "$ours" "$(shared "\"$(seq -s, -f "%03g$(printf 'a%.0s' {1..250})" 100)\"")"
    for names in "$(seq -s, 101)" a,,b ../nodes/a 'a b'; do
        refused "names of 100 PVs at most" PATCH "$ours" "$(shared "\"$names\"")"
    done
    refused "only set a PV to Retain" PATCH "$ours" "$(shared '"a", "localvol.io/identity": "x"')"
    refused "only set a PV to Retain" PATCH "$PVS/$ID-manual" "$(shared '"a"' | jq ".metadata.labels[\"localvol.io/node\"] = \"$NODE\"")"

    kubeconfig_print "$TOKEN" >"$WORK/controller.kubeconfig"
    CONTROLLER_KUBECONFIG=$WORK/controller.kubeconfig controller_start --namespace "$NAMESPACE"
    wait_object "$ours" ".metadata.annotations[\"localvol.io/shared-with\"] == \"$ID-manual\""
    pv_delete "$ID-manual"
    wait_object "$ours" '.metadata.annotations | has("localvol.io/shared-with") | not'
    not grep -i 'denied\|forbidden' "$(controller_dir)/agent.log"
}

@test "under the policies, the controller and an agent provision on demand, and clean up after the node" {
    disk=$(disk_create 34M)
    config_write <<YAML
storageClassMap:
  infra: {provisioning: Partition, deviceSelector: {paths: [$disk], deviceTypes: [loop], settleTime: 0s}}
storageDriver: {type: Manual, manual: {storageClassMapping: [{infraStorageClassName: infra, guestStorageClassName: $ID-guest}]}}
nodeCleanup: {storageClassNames: [$ID-guest], delay: 1s, deleteClaims: true}
YAML
    CLASS=$ID-guest
    echo "$CLASSES/$CLASS" >>"$WORK/objects"
    policy_install -f "$CONFIG"
    kubeconfig_print "$TOKEN" >"$WORK/agent.kubeconfig"
    kubeconfig_print "$(account_token "$NAMESPACE" "$ID-controller")" >"$WORK/controller.kubeconfig"
    CONTROLLER_KUBECONFIG=$WORK/controller.kubeconfig controller_start --namespace "$NAMESPACE"
    AGENT_KUBECONFIG=$WORK/agent.kubeconfig agent_start --namespace "$NAMESPACE"
    wait_object "$CLASSES/$CLASS" .provisioner

    claim_create large Block 1Gi
    claim_select large
    wait_object "$(claim_path large)" '.metadata.annotations["volume.kubernetes.io/selected-node"] == null'
    wait_event large ".source.host == \"$NODE\""
    for claim in first second; do
        claim_create "$claim" Block 4Mi
        claim_select "$claim"
    done
    first=$(claim_volume first)
    second=$(claim_volume second)
    claim_delete first
    wait_for pv_absent "$first"
    agent_stop
    not grep -i 'denied\|forbidden' "$WORK/$AGENT/agent.log"

    claim_create stranded Block 4Mi
    claim_select stranded
    wait_object "$(claim_path stranded)" '.metadata.annotations["volume.kubernetes.io/storage-provisioner"]'
    api DELETE "$NODES/$NODE" >/dev/null
    wait_for object_absent "$(claim_path second)"
    wait_for pv_absent "$second"
    wait_object "$(claim_path stranded)" '.metadata.annotations["volume.kubernetes.io/selected-node"] == null'
    not grep -i 'denied\|forbidden' "$(controller_dir)/agent.log"
}

# The jq edit that makes pv_body a thin volume's.
THIN='by("localvol.io") | del(.spec.local) | .spec.claimRef = {namespace: "db", name: "data", uid: "1"} |
    .spec.csi = {driver: "localvol.io", volumeHandle: "\($node):0b6f6e2a-58d1-4c0e-9d6b-3f1f5a7c9e21", fsType: "xfs"}'

@test "an agent writes only its own csi PVs, with no Secrets, and the controller only cleans up after them" {
    node_patch "{\"metadata\": {\"labels\": {\"kubernetes.io/hostname\": \"$NODE\"}}}"
    policy_install
    secret='{"namespace": "kube-system", "name": "admin"}'
    allowed POST "$PVS" "$(pv_body "$NODE" "$THIN")"
    allowed POST "$PVS" "$(pv_body "$NODE" "$THIN | del(.spec.csi.fsType) | .spec.volumeMode = \"Block\"")"
    refused "must be local or localvol.io" POST "$PVS" "$(pv_body "$NODE" "$THIN | .spec.csi.driver = \"ebs.csi.aws.com\"")"
    for edit in '.volumeHandle |= sub(":"; "-b:")' '.volumeHandle = "vol-1"' '.volumeAttributes = {a: "b"}' \
        .{controllerPublish,controllerExpand,nodeStage,nodePublish,nodeExpand}SecretRef"=$secret"; do
        refused "a csi PV must have a handle of $NODE" POST "$PVS" "$(pv_body "$NODE" "$THIN | .spec.csi |= ($edit)")"
    done

    mine=$(pv_put "$NODE" "$THIN")
    theirs=$(pv_put "$NODE-b" "$THIN | .spec.persistentVolumeReclaimPolicy = \"Retain\"")
    allowed PATCH "$mine" '{"metadata": {"annotations": {"localvol.io/identity": "x"}}, "spec": {"capacity": {"storage": "2Gi"}}}'
    allowed DELETE "$mine"
    refused "no Secrets" PATCH "$mine" "{\"spec\": {\"csi\": {\"controllerExpandSecretRef\": $secret}}}"
    refused "does not belong" PATCH "$theirs" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'
    refused "does not belong" DELETE "$theirs"
    refused "does not belong" DELETE "$(pv_put "$NODE" "$THIN | .metadata.name += \"-ebs\" | .spec.csi.driver = \"ebs.csi.aws.com\"")"

    TOKEN=$(account_token "$NAMESPACE" "$ID-controller")
    wait_for refused "only under Retain" DELETE "$mine"
    allowed PATCH "$mine" '{"metadata": {"annotations": {"localvol.io/cleanup": "1"}}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    allowed DELETE "$theirs"
    refused "only set a PV to Retain" PATCH "$mine" "{\"spec\": {\"csi\": {\"controllerExpandSecretRef\": $secret}}}"
}

@test "an agent answers only its own contents, and the controller only labels them and steers copies" {
    local DELETED='"snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"'
    meta() { echo "{\"metadata\": {$1}}"; }
    content() { snapshot_bind "$1" "volumeHandle: '$(handle_new)'" Retain; }
    snapshots_ensure
    policy_install
    for name in mine going held; do CONTENT_LABELS="localvol.io/node: $NODE" content "$name"; done
    CONTENT_LABELS="localvol.io/node: $NODE-b" content theirs
    CONTENT_LABELS="localvol.io/node: $NODE" CONTENT_DRIVER=other.example.com content foreign
    CONTENT_DRIVER=other.example.com content unrelated
    content new
    api PATCH "$(content_path held)" "$(meta "\"finalizers\": [\"example.com/hold\", \"$CONTENT_FINALIZER\"]")"
    for name in going held theirs foreign; do snapshot_delete "$name"; done

    ready="{\"status\": {\"snapshotHandle\": \"$(handle_new)\", \"creationTime\": 1700000000000000000, \"restoreSize\": 4194304,
        \"readyToUse\": true, \"error\": null}}"
    confirm=$(meta '"annotations": {"localvol.io/deleting": "1"}')
    let_go=$(meta '"finalizers": []')
    forbidden=('{"spec": {"deletionPolicy": "Delete"}}' '{"spec": {"volumeSnapshotRef": {"namespace": "other"}}}' "$DOOMED" "$let_go"
        "$(meta "\"annotations\": {$DELETED: \"yes\"}")" "$(meta '"labels": {"a": "b"}')" "$(meta '"labels": null')"
        "$(meta "\"labels\": {\"localvol.io/node\": \"$NODE-b\"}")" "$(meta "\"finalizers\": [\"$CONTENT_FINALIZER\", \"a.b/c\"]")")

    # lets_go MESSAGE: the one finalizer of a deleted content, and nothing else of it.
    lets_go() {
        allowed PATCH "$(content_path going)" "$let_go"
        allowed PATCH "$(content_path held)" "$(meta '"finalizers": ["example.com/hold"]')"
        refused "$1" PATCH "$(content_path held)" "$let_go"
        refused "$1" PATCH "$(content_path going)" "$(meta "\"annotations\": {$DELETED: null}")"
        refused "$1" PATCH "$(content_path foreign)" "$let_go"
        for patch in "${forbidden[@]}"; do refused "$1" PATCH "$(content_path mine)" "$patch"; done
        refused "cannot delete" DELETE "$(content_path mine)"
        refused "cannot create" POST "$CONTENTS" "$(api GET "$(content_path mine)")"
        refused "cannot patch" PATCH "$(snapshot_path mine)/status" '{"status": {"readyToUse": true}}'
    }

    own="only report on its own VolumeSnapshotContents"
    allowed PATCH "$(content_path mine)/status" "$ready"
    allowed PATCH "$(content_path mine)/status" '{"status": {"readyToUse": false, "error": {"time": "2030-01-01T00:00:00Z", "message": "no room"}}}'
    allowed PATCH "$(content_path mine)" "$confirm"
    allowed PATCH "$(content_path going)" "$confirm"
    for name in theirs foreign new; do
        refused "$own" PATCH "$(content_path "$name")/status" "$ready"
        refused "$own" PATCH "$(content_path "$name")" "$confirm"
        refused "$own" PATCH "$(content_path "$name")" "$let_go"
    done
    label=$(meta "\"labels\": {\"localvol.io/node\": \"$NODE\"}")
    refused "$own" PATCH "$(content_path new)" "$label"
    refused "$own" PATCH "$(content_path theirs)" "$label"
    lets_go "$own"

    TOKEN=$(account_token "$NAMESPACE" "$ID-controller")
    once="only label a VolumeSnapshotContent of localvol's once"
    wait_for refused "$once" PATCH "$(content_path unrelated)" "$label"
    allowed PATCH "$(content_path new)" "$label"
    refused "$once" PATCH "$(content_path going)" "$confirm"
    refused "cannot patch" PATCH "$(content_path mine)/status" "$ready"
    lets_go "$once"

    steer=$(meta "\"annotations\": {\"volume.kubernetes.io/selected-node\": \"$NODE-b\"}")
    provisioner() { api PATCH "$(claim_path copy)" "$(meta "\"annotations\": {\"volume.kubernetes.io/storage-provisioner\": \"$1\"}")"; }
    copy_request copy Block 4Mi snapshot mine
    claim_create bound Block 4Mi 'volumeName: any, dataSource: {kind: PersistentVolumeClaim, name: copy}'
    allowed PATCH "$(claim_path copy)" "$steer"
    claim_select copy
    provisioner localvol.io
    allowed PATCH "$(claim_path copy)" "$steer"
    provisioner ebs.csi.aws.com
    refused "select the node for a copy" PATCH "$(claim_path copy)" "$steer"
    refused "select the node for a copy" PATCH "$(claim_path bound)" "$steer"

    # Kubernetes checks each expression against the schemas, and only reports what it finds.
    for name in "$ID" "$ID-controller"; do
        equal "$(wait_json '.status.typeChecking' api GET "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/$name")" '{}'
    done
    contents_remove
}
