#!/usr/bin/env bats
# nodeCleanup: what the controller removes after a node or its disks are lost, and what it must leave.

load ../lib/e2e
load ../lib/dynamic
load ../lib/recovery

# The right to delete claims is installed only with deleteClaims.
setup() {
    local rbac=/apis/rbac.authorization.k8s.io/v1/namespaces
    e2e_setup
    object_create "$rbac/$NAMESPACE/roles" cleanup "
metadata: {name: cleanup}
rules: [{apiGroups: [''], resources: [persistentvolumeclaims], verbs: [delete]}]"
    object_create "$rbac/$NAMESPACE/rolebindings" cleanup "
metadata: {name: cleanup}
roleRef: {kind: Role, name: cleanup}
subjects: [{kind: ServiceAccount, name: localvol-controller, namespace: localvol}]"
}

cleanup_config() { config_class 'volumeMode: Block' -- "nodeCleanup: {storageClassNames: [$CLASS], $1}"; }
node_delete() { api DELETE "$NODES/$NODE" >/dev/null; }
claim_stands() { equal "$(object_get "$(claim_path "$1")" .metadata.deletionTimestamp)" null; }
wait_report() { wait_object "$PVS/$1" ".metadata.annotations | has(\"localvol.io/replaced-by\") == $2"; }

# upstream_pv NAME HOST [POLICY]: as upstream leaves it on the node with that hostname label.
upstream_pv() {
    NODE=$2 pv_create_local "$1" "/mnt/$1" Block "${3:-Delete}" \
        "annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-$2}"
}

outlast_delay() {
    for _ in 1 2; do
        upstream_pv "$ID-witness" "$NODE-gone" && wait_for pv_absent "$ID-witness" || return
    done
}

@test "a lost node's free and released PVs go, and a running agent wipes nothing" {
    local disk free released kept
    disk_link free >/dev/null
    disk_link kept >/dev/null
    disk=$(disk_link released)
    free=$(pv_name free) released=$(pv_name released) kept=$(pv_name kept)
    cleanup_config 'delay: 1s, dryRun: true'
    agent_start
    claim_bind "$released" old
    claim_bind "$kept"
    wait_pv "$free"
    disk_fill "$disk"
    pv_create_local "$ID-foreign" /mnt/foreign Block Delete
    upstream_pv "$ID-retained" "$NODE-gone" Retain
    claim_bind "$ID-retained" retained
    claim_delete retained

    node_delete
    wait_status '.ready | not'
    claim_delete old
    controller_start
    as_controller wait_log "dry run: would delete the PV $free"
    as_controller wait_log "dry run: would delete the PV $released"
    equal "$(pv_count)" 3
    equal "$(pv_get "$released" .spec.persistentVolumeReclaimPolicy)" Delete

    cleanup_config 'delay: 1s'
    wait_for pv_absent "$free"
    wait_for pv_absent "$released"
    node_create
    wait_state released Held
    wait_pv "$free"
    disk_has "$disk"
    claim_stands data
    equal "$(pv_get "$kept" .spec.persistentVolumeReclaimPolicy)" Delete
    wait_pv "$ID-foreign"
    wait_pv "$ID-retained" Released
}

@test "claims go only within maxLostNodes, after Retain, and a successor finishes the job" {
    local name
    for name in a b; do
        upstream_pv "$ID-$name" "$NODE-$name"
        claim_bind "$ID-$name" "$name"
    done
    api PATCH "$(claim_path a)" '{"metadata": {"finalizers": ["example.com/hold"]}}' >/dev/null
    upstream_pv "$ID-free" "$NODE-a"
    cleanup_config 'delay: 1s, deleteClaims: true, maxLostNodes: 1'
    controller_start
    as_controller wait_log "2 nodes with claims are lost"
    wait_for pv_absent "$ID-free"
    claim_stands a
    claim_stands b

    # The Node has another name, and only its label counts.
    node_create "$NODE-other" "host-$NODE-b"
    wait_object "$(claim_path a)" .metadata.deletionTimestamp
    equal "$(pv_get "$ID-a" .spec.persistentVolumeReclaimPolicy)" Retain
    as_controller agent_stop
    api PATCH "$(claim_path a)" '{"metadata": {"finalizers": null}}' >/dev/null
    wait_pv "$ID-a" Released
    controller_start
    wait_for pv_absent "$ID-a"
    claim_stands b
    equal "$(pv_get "$ID-b" .spec.persistentVolumeReclaimPolicy)" Delete
}

@test "a node that returns in time loses nothing, and a cleanup that was begun is called off" {
    local uid
    upstream_pv "$ID-a" "$NODE"
    upstream_pv "$ID-b" "$NODE"
    upstream_pv "$ID-witness" "$NODE-gone"
    claim_bind "$ID-a"
    cleanup_config 'delay: 1h, deleteClaims: true'
    node_delete
    controller_start
    wait_leading
    uid=$(pv_get "$ID-a" .spec.claimRef.uid)
    pv_patch "$ID-a" "{\"metadata\": {\"annotations\": {\"localvol.io/cleanup\": \"$uid\"}}, \"spec\": {\"persistentVolumeReclaimPolicy\": \"Retain\"}}"
    node_create
    wait_object "$PVS/$ID-a" '.metadata.annotations | has("localvol.io/cleanup") | not'
    wait_pv "$ID-witness"

    cleanup_config 'delay: 1s, deleteClaims: true'
    wait_for pv_absent "$ID-witness"
    claim_stands data
    wait_pv "$ID-b"
}

@test "a relabelled Node loses nothing, and one that has registered anew keeps its claims" {
    local pv
    disk_link a >/dev/null
    disk_link free >/dev/null
    pv=$(pv_name a)
    cleanup_config 'delay: 1s, deleteClaims: true'
    agent_start
    claim_bind "$pv"
    wait_pv "$(pv_name free)"
    agent_stop
    pv_create_upstream old Block
    claim_bind "$(pv_name old)" upstream

    node_patch "{\"metadata\": {\"labels\": {\"kubernetes.io/hostname\": \"new-$NODE\"}}}"
    controller_start
    outlast_delay
    wait_pv "$(pv_name free)"
    claim_stands data
    claim_stands upstream
    wait_warning upstream NodeRelabelled "kubectl label node $NODE --overwrite kubernetes.io/hostname=host-$NODE"

    controller_stop
    node_delete
    node_create "$NODE" "new-$NODE"
    controller_start
    wait_for pv_absent "$(pv_name free)"
    outlast_delay
    claim_stands data
    claim_stands upstream
    equal "$(pv_get "$pv" .spec.persistentVolumeReclaimPolicy)" Delete

    node_delete
    wait_for pv_absent "$pv"
    wait_for object_absent "$(claim_path upstream)"
}

@test "a PV that is set to Delete again during its cleanup is still not wiped" {
    local disk pv
    disk=$(disk_link a) pv=$(pv_name a)
    cleanup_config 'delay: 1h, deleteClaims: true'
    agent_start
    claim_bind "$pv"
    disk_fill "$disk"
    pv_patch "$pv" "{\"metadata\": {\"annotations\": {\"localvol.io/cleanup\": \"$(pv_get "$pv" .spec.claimRef.uid)\"}}}"
    claim_delete
    wait_state a Retained
    contains "$(volume_get a .message)" nodeCleanup

    controller_start
    wait_object "$PVS/$pv" '.metadata.annotations | has("localvol.io/cleanup") | not'
    equal "$(pv_get "$pv" '.metadata.uid + .spec.persistentVolumeReclaimPolicy')" "${PV_UID}Retain"
    disk_has "$disk"
}

@test "nothing goes while the API is out of reach, and the delay then starts afresh" {
    local url port restored
    url=$(<"$LOCALVOL_CLUSTER/url")
    upstream_pv "$ID-a" "$NODE-gone"
    wait_pv "$ID-a"
    cleanup_config 'delay: 1h'
    port=$(free_port)
    sed "s|$url|https://127.0.0.1:$port|" "$LOCALVOL_CLUSTER/controller.kubeconfig" >"$WORK/kubeconfig"
    process_start "$WORK/relay" "$ROOT/tests/lib/relay" plain 127.0.0.1 "$port" "${url##*:}"
    CONTROLLER_KUBECONFIG=$WORK/kubeconfig controller_start
    wait_leading

    process_stop "$WORK/relay" KILL
    wait_for not as_controller agent_http /ready
    cleanup_config 'delay: 2s'
    sleep 2
    wait_pv "$ID-a"
    restored=${EPOCHREALTIME/./}
    process_start "$WORK/relay" "$ROOT/tests/lib/relay" plain 127.0.0.1 "$port" "${url##*:}"
    wait_for pv_absent "$ID-a"
    ((${EPOCHREALTIME/./} - restored >= 2000000))
}

@test "only a new, blank disk costs a claim, and only while the agent says so" {
    local pv old pulled other blank
    old=$(disk_link swapped)
    pulled=$(disk_link pulled)
    other=$(disk_create) blank=$(disk_create)
    disk_link other >/dev/null
    mkswap -q "$other"
    pv=$(pv_name swapped)
    cleanup_config 'delay: 1s, deleteClaims: true'
    agent_start
    claim_bind "$pv"
    claim_bind "$(pv_name pulled)" pulled
    claim_bind "$(pv_name other)" other
    disk_fill "$old"

    disk_detach "$pulled"
    ln -sfn "$other" "$DISKS/other"
    ln -sfn "$blank" "$DISKS/swapped"
    wait_report "$pv" true
    ln -sfn "$old" "$DISKS/swapped"
    wait_report "$pv" false
    ln -sfn "$blank" "$DISKS/swapped"
    wait_report "$pv" true

    agent_stop
    controller_start
    for _ in 1 2; do
        upstream_pv "$ID-witness" "$NODE-gone"
        wait_for pv_absent "$ID-witness"
    done
    claim_stands data

    PV_UID=$(pv_uid "$pv")
    rm -r "$(agent_state_dir)"
    agent_start
    wait_for object_absent "$(claim_path data)"
    wait_new_pv "$pv" "$PV_UID"
    disk_has "$old"
    claim_stands pulled
    claim_stands other
    wait_report "$(pv_name pulled)" false
    wait_report "$(pv_name other)" false
}

@test "an empty directory in place of a late mount is not reported, and a new filesystem is" {
    local pv
    disk_mount a >/dev/null
    disk_mount base >/dev/null
    pv=$(pv_name a)
    config_class 'namePattern: a' -- "nodeCleanup: {storageClassNames: [$CLASS], delay: 1s, deleteClaims: true}"
    agent_start
    claim_bind "$pv"
    umount "$DISKS/a"
    wait_state a Missing StorageMissing
    mkdir "$DISKS/base/early"
    mount --bind "$DISKS/base/early" "$DISKS/a"
    wait_state a Missing StorageReplaced
    agent_restart
    wait_state a Missing StorageReplaced
    not grep -F "reported new" <(agent_log)

    umount "$DISKS/a"
    disk_mount a >/dev/null
    wait_report "$pv" true
    touch "$DISKS/a/file"
    wait_report "$pv" false
}

# new_disks KIND: a cloud node returns with blank disks in place of its pool's.
new_disks() {
    local pv old
    api DELETE "$CLASSES/$CLASS" >/dev/null
    storage_create "$1"
    echo "nodeCleanup: {storageClassNames: [$CLASS], delay: 2s, deleteClaims: true}" >>"$CONFIG"
    agent_start
    pv=$(tenant_create data)
    agent_stop
    if [[ $1 == directory ]]; then
        old=$(findmnt -no SOURCE "$DISKS/pool") && umount "$DISKS/pool"
    else
        old=$(readlink "$DISKS/pool") && rm "$DISKS/pool"
    fi
    disk_detach "$old"
    node_delete
    node_create
    agent_start
    controller_start

    # Absence alone proves nothing.
    wait_state "$pv" Missing
    outlast_delay
    claim_stands data

    if [[ $1 == directory ]]; then disk_mount pool 64M; else pool_disk pool 32M; fi
    wait_for object_absent "$(claim_path data)"
    wait_for pv_absent "$pv"
    tenant_create data
}

@test "a disk that was added beside a volume does not replace it when it is unplugged" {
    local pv
    api DELETE "$CLASSES/$CLASS" >/dev/null
    storage_create partition
    echo "nodeCleanup: {storageClassNames: [$CLASS], delay: 1s, deleteClaims: true}" >>"$CONFIG"
    agent_start
    pv=$(tenant_create data)
    agent_stop
    node_delete
    node_create
    agent_start
    pool_disk added 32M
    wait_free 52
    agent_stop
    disk_detach "$(readlink "$DISKS/pool")"
    agent_start
    controller_start
    wait_state "$pv" Missing
    outlast_delay
    wait_report "$pv" false
    claim_stands data
}

@test "a partition's claim is recovered when its node returns with a new disk" { new_disks partition; }
@test "a directory's claim is recovered when its node returns with a new filesystem" { new_disks directory; }
