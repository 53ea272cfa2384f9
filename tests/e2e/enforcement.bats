#!/usr/bin/env bats
# storageCapacity, rolled out and back under the real scheduler, and claims that can never be provisioned.

load ../lib/e2e

wait_enforced() { wait_object "$DRIVER" ".spec.storageCapacity == $1"; }

# configure SETTING [DEVICE]: $POOL is carved from the device.
configure() {
    config_write <<<"
storageCapacity: $1
storageClassMap: {$POOL: {provisioning: Partition, deviceSelector: {paths: ['${2:-$SPARE}'], deviceTypes: [loop], settleTime: 0s}}}"
}

# on NAME COMMAND...: for the node and agent of that name.
on() { AGENT=$1 NODE=$ID-$1 CONFIG=$WORK/etc/$1.yaml CLASS=$POOL "${@:2}"; }

setup() {
    e2e_setup
    POOL=$ID-pool SPARE=$(disk_create)
    class_create_dynamic "$POOL" \
        "allowedTopologies: [{matchLabelExpressions: [{key: kubernetes.io/hostname, values: [host-$ID-a, host-$ID-b, host-$ID-c]}]}]"
}

@test "Enforce waits for capacity, then pods land only where there is room; Off waits for the CSIDriver" {
    declare -A disks=([a]=$(disk_create 32M) [b]=$(disk_create 256M) [c]=$(disk_create 32M))
    all_agents() { for name in a b c; do on "$name" configure "$1" "${disks[$name]}"; done; }
    start_pod() { CLASS=$POOL claim_create "$1" Block "$2" && pod_create "$1" "$1" Block; }
    free_on_b() { on b capacity_list | jq -r '.items[0].capacity'; }
    configure Enforce
    controller_start
    as_controller wait_log "Enforce waits until an agent has published capacity for the StorageClass $POOL"
    wait_enforced false
    first_uid=$(object_get "$DRIVER" .metadata.uid)

    all_agents Enforce
    for name in a b c; do on "$name" node_create && on "$name" agent_start; done
    wait_enforced true
    wait_json '.items[0].capacity // "0" | . != "0"' on b capacity_list

    # The scheduler has caches of its own. Once it has turned a pod down for lack of room, it knows of the field.
    heeds() {
        start_pod "huge-$SRANDOM" 1Gi >/dev/null
        WAIT=2 wait_json 'any(.items[]; .message | contains("enough free storage"))' api GET "/api/v1/namespaces/$NAMESPACE/events"
    }
    wait_for heeds
    for pod in one two; do
        start_pod "$pod" 64Mi
        equal "$(pod_node "$pod")" "$ID-b"
        equal "$(api GET "/api/v1/namespaces/$NAMESPACE/events?fieldSelector=involvedObject.name%3D$pod,reason%3DNoRoom" | jq '.items | length')" 0
    done

    # Volumes count under the class that they were carved from.
    on b wait_inventory '[.classes[] | .name, .volumes] == ["'"$POOL"'", 2] and .claimed == 2 and .free == 1'

    # The agents see the edit first, and go on publishing.
    all_agents Off
    on b wait_log "reloaded the configuration"
    before=$(free_on_b)
    start_pod three 64Mi
    equal "$(pod_node three)" "$ID-b"
    wait_json ".items[0].capacity | . != null and . != \"$before\"" on b capacity_list

    configure false
    wait_enforced false
    for name in a b c; do on "$name" wait_no_capacity; done
    start_pod four 8Mi
    pod_node four

    all_agents Publish
    wait_json '.items | length == 1' on b capacity_list
    equal "$(object_get "$DRIVER" '[.metadata.uid, .spec.storageCapacity]')" "[\"$first_uid\",false]"
}

@test "the controller puts its own CSIDriver back, and leaves another's alone" {
    configure Publish
    controller_start
    wait_enforced false
    api PATCH "$DRIVER" '{"spec": {"storageCapacity": true}}' >/dev/null
    wait_enforced false
    api DELETE "$DRIVER" >/dev/null
    wait_enforced false

    version=$(api PATCH "$DRIVER" '{"metadata": {"labels": null}, "spec": {"storageCapacity": true}}' | jq -r .metadata.resourceVersion)
    as_controller wait_log "was not made by localvol, so it is left alone"
    controller_stop
    equal "$(object_get "$DRIVER" .metadata.resourceVersion)" "$version"
}

@test "a dynamic claim that can never work gets one Warning that says why, and no label" {
    mkdir "$WORK/tree"
    config_write <<<"storageClassMap: {$POOL: {provisioning: Directory, hostDir: $WORK/tree, quota: false}}"
    class_create_dynamic "$ID-unknown"
    object_create "$CLASSES" "$ID-eager" "{metadata: {name: $ID-eager}, provisioner: localvol.io, parameters: {infraStorageClassName: $POOL}}"
    CLASS=$POOL claim_create block Block
    CLASS=$POOL claim_create source Filesystem 1Mi "dataSource: {kind: PersistentVolumeClaim, name: other}"
    CLASS=$POOL claim_create selector Filesystem 1Mi "selector: {matchLabels: {a: b}}"
    CLASS=$POOL claim_create_as shared ReadWriteMany Filesystem 1Mi
    CLASS=$ID-unknown claim_create unknown Filesystem
    CLASS=$ID-eager claim_create eager Filesystem
    claim_select block
    claim_select unknown
    controller_start

    for case in block:Block source:dataSource selector:selector shared:accessModes "unknown:$ID-unknown" eager:WaitForFirstConsumer; do
        wait_warning "${case%:*}" ProvisioningFailed "${case#*:}"
        equal "$(claim_warnings "${case%:*}" | jq -c '[.items[].count]')" '[1]'
    done
    equal "$(object_get "$(claim_path block)" .metadata.labels)" null

    config_write <<<"storageClassMap: {$ID-unknown: {provisioning: Directory, hostDir: $WORK/tree, quota: false}}"
    wait_object "$(claim_path unknown)" ".metadata.labels[\"localvol.io/node\"] == \"$NODE\""
}
