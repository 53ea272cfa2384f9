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
