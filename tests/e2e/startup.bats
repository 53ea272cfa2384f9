#!/usr/bin/env bats
# The agent starts, waits and says what for, when something that it needs is not there.

# bats file_tags=long
load ../lib/e2e

@test "it starts before the API server, and carries on after the server restarts" {
    e2e_own_cluster
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)

    apiserver_stop
    agent_start
    wait_status '(.ready | not) and any(.problems[]; test("API server|127\\.0\\.0\\.1"))'
    agent_http /healthz
    not agent_http /ready
    apiserver_start
    WAIT=120 claim_bind "$pv"
    disk_fill "$disk"

    apiserver_stop
    disk_link b
    apiserver_start
    WAIT=120 wait_pv "$(pv_name b)"
    WAIT=120 claim_delete
    WAIT=120 wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}

@test "it starts before its Node" {
    NODE=$NODE-late
    config_class
    disk_link a
    agent_start
    wait_status "(.ready | not) and any(.problems[]; contains(\"$NODE\"))"
    pv_absent "$(pv_name a)"

    node_create
    wait_pv "$(pv_name a)"
    wait_ready
}

@test "an entry waits for its StorageClass" {
    CLASS=$CLASS-late
    config_class
    disk_link a
    agent_start
    wait_state a Waiting '.*Class.*'
    contains "$(volume_get a .message)" "$CLASS"
    pv_absent "$(pv_name a)"

    class_create
    wait_pv "$(pv_name a)"
}

@test "missing permissions are named, and it carries on once they are granted" {
    rbac=/apis/rbac.authorization.k8s.io/v1
    api POST "/api/v1/namespaces/$NAMESPACE/serviceaccounts" "metadata: {name: weak}"
    # What upstream's chart grants.
    object_create "$rbac/clusterroles" "$ID" "
metadata: {name: $ID}
rules:
  - {apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [''], resources: [events], verbs: [watch, create, update, patch]}
  - {apiGroups: [''], resources: [nodes], verbs: [get]}"
    grant() {
        object_create "$rbac/clusterrolebindings" "$ID-for-$1" "
metadata: {name: $ID-for-$1}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $1}
subjects: [{kind: ServiceAccount, name: weak, namespace: $NAMESPACE}]"
    }
    grant "$ID"
    kubeconfig_print "$(account_token "$NAMESPACE" weak)" >"$WORK/weak.kubeconfig"
    config_class
    disk_link a

    AGENT_KUBECONFIG=$WORK/weak.kubeconfig agent_start
    wait_status '(.ready | not) and (.problems + .warnings | any(test("patch.*persistentvolumes")) and any(test("watch.*nodes")))'
    grant localvol
    WAIT=120 wait_pv "$(pv_name a)"
    WAIT=120 wait_ready
}

@test "upstream's environment and single-dash flags are enough" {
    config_class
    disk_link a
    mkdir "$WORK/main"
    free_port >"$WORK/main/port"
    process_start "$WORK/main/agent" env no_proxy=127.0.0.1 MY_NODE_NAME="$NODE" MY_NAMESPACE=localvol \
        KUBECONFIG="$LOCALVOL_CLUSTER/agent.kubeconfig" "$LOCALVOL" run --config "$CONFIG" --state-dir "$(agent_state_dir)" \
        "-listen-address=127.0.0.1:$(<"$WORK/main/port")" -metrics-path /other -discovery-period 10s -v=2 -logtostderr
    wait_pv "$(pv_name a)"
    contains "$(agent_http /other)" local_volume_provisioner_
}

taints() { node_get '[.spec.taints[]?.key]'; }

taint_and_configure() {
    node_patch '{"spec": {"taints": [{"key": "example.com/disks", "effect": "NoSchedule"}, {"key": "other", "effect": "NoSchedule"}]}}'
    config_class "$@" "provisionerNotReadyNodeTaintKey: example.com/disks"
}

@test "the start-up taint, and no other, is removed even with no volumes" {
    taint_and_configure -- "removeNodeNotReadyTaint: true"
    agent_start
    wait_node '[.spec.taints[]?.key] == ["other"]'
}

@test "the start-up taint stays until minVolumes are on offer" {
    taint_and_configure "minVolumes: 2" -- "removeNodeNotReadyTaint: true"
    disk_link a
    mkfs.ext4 -q "$(disk_link held)"
    agent_start
    wait_state a Available
    wait_state held Held
    equal "$(taints)" '["example.com/disks","other"]'

    disk_link b
    wait_node '[.spec.taints[]?.key] == ["other"]'
}

@test "the start-up taint stays unless its removal is asked for" {
    taint_and_configure --
    disk_link a
    agent_start
    wait_state a Available
    wait_ready
    equal "$(taints)" '["example.com/disks","other"]'
}
