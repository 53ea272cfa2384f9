# shellcheck shell=bash
# The controller. Every function acts on the one named $CONTROLLER (by default "controller"), which reads $CONFIG and
# keeps its log and port in $WORK/$CONTROLLER.

LEASE=/apis/coordination.k8s.io/v1/namespaces/localvol/leases/localvol-controller
DRIVER=/apis/storage.k8s.io/v1/csidrivers/localvol.io

controller_dir() { echo "$WORK/${CONTROLLER:-controller}"; }

# A test's first controller finds no Lease and no CSIDriver, and its last leaves none.
controller_own_objects() {
    ! grep -qsxF "$DRIVER" "$WORK/objects" || return 0
    printf '%s\n' "$LEASE" "$DRIVER" >>"$WORK/objects"
    api_curl -X DELETE "$(<"$LOCALVOL_CLUSTER/url")"{"$LEASE","$DRIVER"} >/dev/null
}

# controller_start [FLAG...]: does not wait. It runs under its ServiceAccount, unless $CONTROLLER_KUBECONFIG names another file.
controller_start() {
    local dir
    dir=$(controller_dir)
    controller_own_objects || return
    process_ended "$dir/agent" || fail "${dir##*/} is running already" || return
    mkdir -p "$dir"
    free_port >"$dir/port"
    process_start "$dir/agent" env no_proxy=127.0.0.1 "$LOCALVOL" controller --config "$CONFIG" --namespace localvol \
        --node-name "${dir##*/}" --kubeconfig "${CONTROLLER_KUBECONFIG:-$LOCALVOL_CLUSTER/controller.kubeconfig}" \
        --listen-address "127.0.0.1:$(<"$dir/port")" "$@"
}

# as_controller FUNCTION [ARGUMENT...]: agent_stop, agent_kill, agent_signal, agent_log, agent_http or wait_log, for it.
as_controller() { AGENT=${CONTROLLER:-controller} "$@"; }

controller_stop() { as_controller agent_stop; }

controller_leads() { as_controller agent_http /metrics | grep -qx 'localvol_controller_leader 1'; }

# Until it holds the Lease and has read the cluster.
wait_leading() { wait_for controller_leads && wait_for as_controller agent_http /ready >/dev/null; }

# class_create_dynamic NAME [YAML LINE...]
class_create_dynamic() {
    object_create "$CLASSES" "$1" "$(printf '%s\n' "metadata: {name: $1}" "provisioner: localvol.io" \
        "volumeBindingMode: WaitForFirstConsumer" "${@:2}")"
}

# claim_select CLAIM [NODE]: does what the scheduler does for a claim's first pod.
claim_select() {
    api PATCH "$(claim_path "$1")" "{\"metadata\": {\"annotations\": {\"volume.kubernetes.io/selected-node\": \"${2:-$NODE}\"}}}" >/dev/null
}

CAPACITIES=/apis/storage.k8s.io/v1/namespaces/localvol/csistoragecapacities
INVENTORIES=/apis/localvol.io/v1alpha1/localvolumenodes

# The capacity objects of $NODE.
capacity_list() { api GET "$CAPACITIES?labelSelector=localvol.io/node%3D$NODE"; }

# wait_capacity CAPACITY MAXIMUM: until $NODE publishes exactly these quantities for $CLASS.
wait_capacity() {
    wait_json "[.items[] | select(.storageClassName == \"$CLASS\") | .capacity, .maximumVolumeSize] == [\"$1\", \"$2\"]" \
        capacity_list >/dev/null
}

wait_no_capacity() { wait_json '.items == []' capacity_list >/dev/null; }

# wait_inventory FILTER: prints what the filter makes of the status of $NODE's LocalVolumeNode.
wait_inventory() { wait_json ".status // empty | $1" api GET "$INVENTORIES/$NODE"; }

# claim_warnings CLAIM: localvol's Warnings about a claim.
claim_warnings() {
    api GET "/api/v1/namespaces/$NAMESPACE/events?fieldSelector=involvedObject.name%3D$1,source%3Dlocalvol"
}

# wait_warning CLAIM REASON TEXT
wait_warning() {
    wait_json "any(.items[]; .type == \"Warning\" and .reason == \"$2\" and (.message | contains(\"$3\")))" claim_warnings "$1" >/dev/null
}

# claim_create_as NAME ACCESS_MODE MODE SIZE
claim_create_as() {
    api POST "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims" "
metadata: {name: $1}
spec: {storageClassName: $CLASS, volumeMode: $3, accessModes: [$2], resources: {requests: {storage: $4}}}" >/dev/null
}
