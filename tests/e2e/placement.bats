#!/usr/bin/env bats
# Where the real scheduler puts a pod with dynamic claims, when it would rather have a node that lacks the room.

load ../lib/e2e
load ../lib/dynamic

# on NAME COMMAND...: for the node $NODE-NAME, which has an agent, a configuration and disks of its own.
on() { AGENT=$1 NODE=$NODE-$1 CONFIG=$WORK/$1.yaml DISKS=$WORK/$1-disks "${@:2}"; }

# node_with_room SIZE [TOP-LEVEL LINE]
node_with_room() {
    mkdir "$DISKS"
    node_create "$NODE"
    pool_disk a "$(($1 + 2))M" >/dev/null
    config_partition
    echo "${2:-}" >>"$CONFIG"
    agent_start
    wait_capacity "$1Mi" "$1Mi"
}

# pod_with NAME VOLUMES: it prefers $NODE-small.
pod_with() {
    wait_for api GET "/api/v1/namespaces/$NAMESPACE/serviceaccounts/default" >/dev/null
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: $1}
spec:
  containers: [{name: main, image: none}]
  volumes: [$2]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [host-$NODE-small]}]}}" >/dev/null
}

# workload POD CLAIM:SIZE...
workload() {
    local claim volumes=
    for claim in "${@:2}"; do
        claim_create "${claim%:*}" Filesystem "${claim#*:}Mi"
        volumes+="{name: ${claim%:*}, persistentVolumeClaim: {claimName: ${claim%:*}}},"
    done
    pod_with "$1" "$volumes"
}

wait_enforced() { wait_object "$DRIVER" ".spec.storageCapacity == $1"; }

# As a controller whose default was Publish left it.
old_driver_create() {
    controller_own_objects
    api POST "${DRIVER%/*}" "{metadata: {name: localvol.io, labels: {app.kubernetes.io/managed-by: localvol}},
        spec: {attachRequired: false, storageCapacity: false}}" >/dev/null
}

@test "a new installation places a claim on the node that has room, whatever another class lacks" {
    class_create_dynamic "$ID-nowhere"
    on small node_with_room 8
    on large node_with_room 64
    config_write <<<"
storageClassMap:
  $CLASS: &class {provisioning: Partition, deviceSelector: {paths: [/dev/$ID-none], deviceTypes: [loop]}}
  $ID-nowhere: *class
customizeComponents:
  patches: [{resourceType: CSIDriver, resourceName: localvol.io, type: json, patch: '[{\"op\": \"add\", \"path\": \"/metadata/annotations\", \"value\": {\"a\": \"b\"}}]'}]"
    controller_start
    workload db data:40
    equal "$(pod_node db)" "$NODE-large"
    equal "$(object_get "$DRIVER" '[.spec.storageCapacity, .metadata.annotations.a]')" '[true,"b"]'

    # The next controller can tell this from an upgrade, and a value that is written out wins.
    controller_stop
    cp "$CONFIG" "$WORK/default.yaml"
    echo "storageCapacity: Publish" >>"$CONFIG"
    controller_start
    wait_enforced false
    config_write <"$WORK/default.yaml"
    wait_enforced true
}

@test "an upgrade does not turn enforcement on, and a claim that circles is told the remedy" {
    old_driver_create
    on small node_with_room 8
    on large node_with_room 64
    CONFIG=$WORK/small.yaml controller_start
    workload db data:40
    wait_warning data SchedulingLoop "set storageCapacity: Enforce"
    equal "$(object_get "$DRIVER" '[.spec.storageCapacity, .metadata.annotations]')" '[false,null]'

    api DELETE "$DRIVER" >/dev/null
    wait_enforced false
    equal "$(object_get "$DRIVER" .metadata.annotations)" null

    echo "storageCapacity: Enforce" >>"$WORK/small.yaml"
    equal "$(pod_node db)" "$NODE-large"
}

@test "a pod's claims go together to the node that has room for all of them" {
    on small node_with_room 48
    on large node_with_room 128
    CONFIG=$WORK/small.yaml controller_start
    wait_enforced true
    claim_create data Filesystem 40Mi
    pod_with db "{name: data, persistentVolumeClaim: {claimName: data}}, {name: wal, ephemeral: {volumeClaimTemplate:
        {spec: {storageClassName: $CLASS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Mi}}}}}}"
    equal "$(pod_node db)" "$NODE-large"
    wait_warning data NoRoom "beside the pod's other claims does not fit"
    equal "$(on small pv_count) $(on large pv_count)" "0 2"

    # The small node gets its full figure back, and serves claims that fit together.
    on small wait_capacity 48Mi 48Mi
    workload cache first:40 second:8
    equal "$(pod_node cache)" "$NODE-small"
}

@test "a pod whose claims fit on no node gets no volume, and starts once there is room" {
    on small node_with_room 48
    CONFIG=$WORK/small.yaml controller_start
    wait_enforced true
    workload db data:40 wal:20
    wait_warning data NoRoom "beside the pod's other claims does not fit"
    on small wait_capacity 48Mi 39Mi
    equal "$(on small pv_count)" 0

    on small pool_disk b 22M >/dev/null
    equal "$(pod_node db)" "$NODE-small"
}

@test "a pod that a volume ties to a full node keeps its data, and is told the remedy" {
    on small node_with_room 48 "storageCapacity: Publish"
    CONFIG=$WORK/small.yaml controller_start
    pv=$(on small provision data Filesystem 40Mi)
    disk_fill "$(pv_path "$pv")"
    claim_create wal Filesystem 20Mi
    pod_with db "{name: data, persistentVolumeClaim: {claimName: data}}, {name: wal, persistentVolumeClaim: {claimName: wal}}"
    wait_warning wal SchedulingLoop "the volume of the claim data ties the pod to its node"
    equal "$(claim_volume data)" "$pv"
    disk_has "$(pv_path "$pv")"
}

@test "a claim whose companion is given no node goes back to the scheduler" {
    on small node_with_room 48
    CONFIG=$WORK/small.yaml controller_start
    wait_enforced true
    workload db data:8 huge:100
    claim_select data "$NODE-small"
    as_controller wait_log "the claim $NAMESPACE/huge of the same pod was not given the node $NODE-small"
    wait_handed_back data
    equal "$(on small pv_count)" 0
}

@test "a volume is at least as large as mkfs needs for its fsType" {
    pool_disk a 600M --sector-size 4096 >/dev/null
    for case in xfs:300 btrfs:109 ext3:8 ext4:1; do
        type=${case%:*}
        config_partition "fsType: $type"
        agent_start
        pv=$(provision "$type" Filesystem 1Mi)
        equal "$(pv_get "$pv" .spec.capacity.storage)" "${case#*:}Mi"
        "mkfs.$type" -q "$(pv_path "$pv")"
        equal "$(blkid --probe --output value --match-tag TYPE "$(pv_path "$pv")")" "$type"
        equal "$(pv_get "$(provision "$type-raw" Block 1Mi)" .spec.capacity.storage)" 1Mi
        agent_stop
    done
}

@test "a node with less room than the fsType needs is passed over" {
    on small node_with_room 200 "    fsType: xfs"
    on large node_with_room 300 "    fsType: xfs"
    CONFIG=$WORK/small.yaml controller_start
    wait_enforced true
    workload db data:100
    equal "$(pod_node db)" "$NODE-large"
    wait_warning data NoRoom "the least for its fsType"
}

@test "a size with a fraction of a byte is read whole" {
    CLASS=$ID-static
    class_create "$CLASS"
    config_class "volumeMode: Block"
    pv_create_local "$ID" "$WORK/none" Block Retain
    controller_start
    claim_create data Block 1.1Gi
    equal "$(object_get "$(claim_path data)" .spec.resources.requests.storage)" 1181116006400m
    wait_warning data NoMatchingVolume "resources.requests.storage is 1181116007, and the largest has 16Mi"
}
