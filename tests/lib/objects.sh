# shellcheck shell=bash
# Kubernetes objects, through curl, which starts far sooner than kubectl. Claims and pods are in $NAMESPACE.

PVS=/api/v1/persistentvolumes
NODES=/api/v1/nodes
CLASSES=/apis/storage.k8s.io/v1/storageclasses

api_curl() { curl -q -sS -K "$LOCALVOL_CLUSTER/curlrc" --noproxy '*' --max-time 60 -A localvol-tests "$@"; }

# api METHOD PATH [BODY]: as the administrator. A body is JSON or YAML; that of PATCH is a JSON merge patch.
api() {
    local body=() reply type=application/yaml
    [[ $1 != PATCH ]] || type=application/merge-patch+json
    [[ -z ${3:-} ]] || body=(-H "Content-Type: $type" --data-binary "$3")
    reply=$(api_curl --fail-with-body -X "$1" "${body[@]}" "$(<"$LOCALVOL_CLUSTER/url")$2" 2>&1) || fail "$1 $2: $reply" || return
    printf '%s\n' "$reply"
}

# object_create COLLECTION NAME BODY: objects_delete removes it again.
object_create() {
    echo "$1/$2" >>"$WORK/objects"
    api POST "$1" "$3" >/dev/null
}

# object_get PATH FILTER
object_get() {
    local reply
    reply=$(api GET "$1") && jq -cr "$2" <<<"$reply"
}

# object_absent PATH: only a 404 counts.
object_absent() { [[ $(api_curl -o /dev/null -w '%{http_code}' "$(<"$LOCALVOL_CLUSTER/url")$1") == 404 ]]; }

# wait_object PATH FILTER
wait_object() { wait_json "$2" api GET "$1" >/dev/null; }

# Removes what the test made, and the PVs of its nodes.
objects_delete() {
    local url path paths=()
    [[ -f $WORK/objects ]] || return 0
    url=$(<"$LOCALVOL_CLUSTER/url")
    while read -r path; do
        paths+=("$url$path")
        [[ $path != "$NODES"/* ]] || paths+=("$url$PVS?labelSelector=localvol.io/node%3D${path##*/}")
    done <"$WORK/objects"
    api_curl -X DELETE "$url/api/v1/namespaces/$NAMESPACE/"{pods?gracePeriodSeconds=0,persistentvolumeclaims} "${paths[@]}" &>/dev/null
}

namespace_create() { api POST /api/v1/namespaces "metadata: {name: $NAMESPACE}" >/dev/null; }

# node_create [NAME [HOSTNAME LABEL]]: as in most clouds, the label differs from the name.
node_create() {
    local name=${1:-$NODE}
    object_create "$NODES" "$name" "
metadata: {name: $name, labels: {kubernetes.io/hostname: ${2:-host-$name}}}
status: {capacity: {cpu: 8, memory: 8Gi, pods: 110}, allocatable: {cpu: 8, memory: 8Gi, pods: 110}}"
}

# node_get FILTER, node_patch PATCH and wait_node FILTER act on $NODE.
node_get() { object_get "$NODES/$NODE" "$1"; }
wait_node() { wait_object "$NODES/$NODE" "$1"; }
node_patch() { api PATCH "$NODES/$NODE" "$1" >/dev/null; }

# class_create [NAME [YAML LINE...]]: by default the policy is Delete and the binding Immediate.
class_create() {
    local name=${1:-$CLASS}
    object_create "$CLASSES" "$name" "$(printf '%s\n' "metadata: {name: $name}" "provisioner: kubernetes.io/no-provisioner" "${@:2}")"
}

# pv_name ENTRY: the name that upstream gives to an entry of $CLASS on $NODE.
pv_name() {
    local byte hash=2166136261
    for byte in $(printf %s "$1$NODE$CLASS" | od -An -v -tu1); do
        hash=$(((hash ^ byte) * 16777619 & 0xffffffff))
    done
    printf 'local-pv-%x\n' "$hash"
}

# pv_get PV FILTER
pv_get() { object_get "$PVS/$1" "$2"; }
pv_uid() { pv_get "$1" .metadata.uid; }
pv_patch() { api PATCH "$PVS/$1" "$2" >/dev/null; }
pv_delete() { api DELETE "$PVS/$1" >/dev/null; }
pv_absent() { object_absent "$PVS/$1"; }

# The PVs labelled for $NODE, as JSON and as a number.
pv_list() { api GET "$PVS?labelSelector=localvol.io/node%3D$NODE"; }
pv_count() { pv_list | jq '.items | length'; }

# pv_create_local NAME PATH MODE POLICY [METADATA]: someone else's PV on $NODE.
pv_create_local() {
    object_create "$PVS" "$1" "
metadata: {name: $1, ${5:-}}
spec:
  storageClassName: $CLASS
  capacity: {storage: 16Mi}
  accessModes: [ReadWriteOnce]
  local: {path: '$2'}
  volumeMode: $3
  persistentVolumeReclaimPolicy: $4
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [host-$NODE]}]}]}"
}

# pv_create_upstream ENTRY MODE [POLICY]: the PV that upstream would make for an entry of $DISKS.
pv_create_upstream() {
    pv_create_local "$(pv_name "$1")" "$DISKS/$1" "$2" "${3:-Delete}" \
        "annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-$NODE-$(node_get .metadata.uid)}"
}

# wait_pv PV [PHASE]
wait_pv() { wait_object "$PVS/$1" ".status.phase == \"${2:-Available}\""; }

# wait_new_pv PV OLD_UID: until a successor of the same name is on offer.
wait_new_pv() { wait_object "$PVS/$1" ".metadata.uid != \"$2\" and .status.phase == \"Available\""; }

claim_path() { echo "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims/$1"; }

# claim_create NAME MODE [SIZE [MORE SPEC]]: a claim on $CLASS.
claim_create() {
    api POST "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims" "
metadata: {name: $1}
spec: {storageClassName: $CLASS, volumeMode: $2, accessModes: [ReadWriteOnce], resources: {requests: {storage: ${3:-1Mi}}}, ${4:-}}" >/dev/null
}

# claim_volume NAME: waits until it is bound, and prints its PV's name.
claim_volume() { wait_json 'select(.status.phase == "Bound") | .spec.volumeName' api GET "$(claim_path "$1")"; }

# claim_bind PV [NAME]: waits for the PV, claims it and waits until it is bound. Sets PV_UID, for wait_new_pv.
# shellcheck disable=SC2034
claim_bind() {
    local found
    found=$(wait_json 'select(.status.phase == "Available") | "\(.metadata.uid) \(.spec.volumeMode)"' api GET "$PVS/$1") || return
    PV_UID=${found% *}
    claim_create "${2:-data}" "${found#* }" 1 "volumeName: $1" && claim_volume "${2:-data}" >/dev/null
}

# claim_delete [NAME]
claim_delete() {
    api DELETE "$(claim_path "${1:-data}")" >/dev/null && wait_for object_absent "$(claim_path "${1:-data}")"
}

# pod_create NAME CLAIM MODE: it is scheduled but, with no kubelet, never runs.
pod_create() {
    local use='volumeMounts: [{name: data, mountPath: /data}]'
    [[ $3 != Block ]] || use='volumeDevices: [{name: data, devicePath: /dev/data}]'
    wait_for api GET "/api/v1/namespaces/$NAMESPACE/serviceaccounts/default" >/dev/null || return
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: $1}
spec:
  containers: [{name: main, image: none, $use}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: $2}}]" >/dev/null
}

# pod_node NAME: waits until it is scheduled, and prints where.
pod_node() { wait_json .spec.nodeName api GET "/api/v1/namespaces/$NAMESPACE/pods/$1"; }
pod_delete() { api DELETE "/api/v1/namespaces/$NAMESPACE/pods/$1?gracePeriodSeconds=0" >/dev/null; }

# events_about NAME: the list of Events about a Node or PV of that name, or an object in $NAMESPACE. Other namespaces
# have the Events of earlier tests, whose claims had the same names.
events_about() {
    object_get "/api/v1/events?fieldSelector=involvedObject.name%3D$1" \
        ".items |= map(select(.involvedObject.namespace | IN(null, \"$NAMESPACE\")))"
}

# wait_event NAME CONDITION: until an Event about the object meets the jq condition.
wait_event() { wait_json "any(.items[]; $2)" events_about "$1" >/dev/null; }
