# shellcheck shell=bash
# VolumeSnapshots. These functions play the snapshot-controller's part, which no package has.

SNAPSHOT_API=/apis/snapshot.storage.k8s.io/v1
CONTENTS=$SNAPSHOT_API/volumesnapshotcontents
CONTENT_FINALIZER=snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection

# snapshots_define: the two kinds, without their schemas.
snapshots_define() {
    local kind scope
    for kind in VolumeSnapshot:Namespaced VolumeSnapshotContent:Cluster; do
        scope=${kind#*:} kind=${kind%:*}
        kubectl apply --filename - >/dev/null <<YAML || return
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ${kind,,}s.snapshot.storage.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, for tests"}}
spec:
  group: snapshot.storage.k8s.io
  scope: $scope
  names: {kind: $kind, plural: ${kind,,}s}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
YAML
        wait_for api GET "$SNAPSHOT_API/${kind,,}s" >/dev/null || return
    done
}

snapshot_path() { echo "$SNAPSHOT_API/namespaces/$NAMESPACE/volumesnapshots/$1"; }
content_path() { echo "$CONTENTS/$NAMESPACE-$1"; }

# snapshot_bind NAME SOURCE [POLICY]: a VolumeSnapshot, and a content with that source that is bound to it.
snapshot_bind() {
    local uid
    uid=$(api POST "$SNAPSHOT_API/namespaces/$NAMESPACE/volumesnapshots" "
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: $1}" | jq -r .metadata.uid) || return
    api POST "$CONTENTS" "
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: $NAMESPACE-$1, finalizers: [$CONTENT_FINALIZER], labels: {${CONTENT_LABELS:-}}}
spec:
  driver: ${CONTENT_DRIVER:-localvol.io}
  deletionPolicy: ${3:-Delete}
  source: {$2}
  volumeSnapshotRef: {namespace: $NAMESPACE, name: $1, uid: $uid}" >/dev/null &&
        api PATCH "$(snapshot_path "$1")/status" "{\"status\": {\"boundVolumeSnapshotContentName\": \"$NAMESPACE-$1\"}}" >/dev/null
}

claim_handle() {
    local pv
    pv=$(claim_volume "$1") && pv_get "$pv" .spec.csi.volumeHandle
}

# snapshot_request NAME CLAIM [POLICY]
snapshot_request() { snapshot_bind "$1" "volumeHandle: '$(claim_handle "$2")'" "${3:-}"; }

wait_content() { wait_object "$(content_path "$1")" "$2"; }
wait_snapshot_ready() { wait_content "$1" '.status.readyToUse == true'; }
wait_snapshot_error() { wait_content "$1" ".status | .readyToUse == false and (.error.message | test(\"$2\"))"; }
snapshot_take() { snapshot_request "$@" && wait_snapshot_ready "$1"; }
snapshot_handle() { object_get "$(content_path "$1")" .status.snapshotHandle; }

# snapshot_delete NAME: the content goes too, whatever its policy, but not before its driver lets it.
snapshot_delete() {
    api PATCH "$(content_path "$1")" \
        '{"metadata": {"annotations": {"snapshot.storage.kubernetes.io/volumesnapshot-being-deleted": "yes"}}}' >/dev/null &&
        api DELETE "$(content_path "$1")" >/dev/null && api DELETE "$(snapshot_path "$1")" >/dev/null
}

content_absent() { equal "$(object_get "$CONTENTS" "[.items[] | select(.metadata.name == \"$NAMESPACE-$1\")] | length")" 0; }

# copy_request NAME MODE SIZE (snapshot|claim) SOURCE: a claim with no node yet.
copy_request() {
    local source="kind: PersistentVolumeClaim"
    [[ $4 == claim ]] || source="apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot"
    api POST "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims" "
metadata: {name: $1}
spec: {storageClassName: $CLASS, volumeMode: $2, accessModes: [ReadWriteOnce], resources: {requests: {storage: $3}},
       dataSource: {$source, name: $5}}" >/dev/null
}

copy() { copy_request "$@" && claim_volume "$1" >/dev/null; }

# The rest is for hosts with no device mapper, where the test plays the agent's part too.

# snapshots_ensure: defines the kinds, unless an earlier test on this control plane has.
snapshots_ensure() { api GET "$CONTENTS" &>/dev/null || snapshots_define; }

# contents_remove: those of this test, whatever holds them.
contents_remove() {
    local name
    for name in $(object_get "$CONTENTS" ".items[].metadata.name | select(startswith(\"$NAMESPACE-\"))" 2>/dev/null); do
        api PATCH "$CONTENTS/$name" '{"metadata": {"finalizers": null}}' &>/dev/null
        api DELETE "$CONTENTS/$name" &>/dev/null || true
    done
}

handle_new() { echo "${1:-$NODE}:$(</proc/sys/kernel/random/uuid)"; }

# content_answer NAME: reports the snapshot as taken, on the node of its volume.
content_answer() {
    local volume
    volume=$(object_get "$(content_path "$1")" .spec.source.volumeHandle) &&
        api PATCH "$(content_path "$1")/status" "{\"status\": {\"snapshotHandle\": \"$(handle_new "${volume%:*}")\",
            \"creationTime\": 1700000000000000000, \"restoreSize\": 4194304, \"readyToUse\": true, \"error\": null}}" >/dev/null
}

# snapshot_pretend NAME [NODE]: a ready snapshot.
snapshot_pretend() { snapshot_bind "$1" "volumeHandle: '$(handle_new "${2:-}")'" && content_answer "$1"; }

# volume_pretend CLAIM [NODE]: gives a Block claim the PV that the agent there would, and waits until it is bound.
volume_pretend() {
    local uid node=${2:-$NODE}
    uid=$(object_get "$(claim_path "$1")" .metadata.uid) && object_create "$PVS" "pvc-$uid" "
metadata:
  name: pvc-$uid
  labels: {localvol.io/node: $node}
  annotations: {pv.kubernetes.io/provisioned-by: localvol.io, localvol.io/node-name: $node}
spec:
  storageClassName: $CLASS
  capacity: {storage: 4Mi}
  accessModes: [ReadWriteOnce]
  volumeMode: Block
  persistentVolumeReclaimPolicy: Delete
  csi: {driver: localvol.io, volumeHandle: '$node:$uid'}
  claimRef: {namespace: $NAMESPACE, name: $1, uid: $uid}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [host-$node]}]}]}" &&
        claim_volume "$1" >/dev/null
}
