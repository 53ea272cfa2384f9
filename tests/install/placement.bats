# Scheduling under an installation's own tolerations, rights and policies.
load ../lib/e2e
load policy

TAINT=example.com/wait

confine() {
    policy_install -f "$CONFIG" "$@"
    kubeconfig_print "$TOKEN" >"$WORK/agent.kubeconfig"
    kubeconfig_print "$(account_token "$NAMESPACE" "$ID-controller")" >"$WORK/controller.kubeconfig"
}

confined_agent_start() { AGENT_KUBECONFIG=$WORK/agent.kubeconfig agent_start --namespace "$NAMESPACE"; }
confined_controller_start() { CONTROLLER_KUBECONFIG=$WORK/controller.kubeconfig controller_start --namespace "$NAMESPACE"; }

@test "the controller's pod goes to a node whose start-up taint waits for the controller" {
    disk_link a >/dev/null
    config_write <<YAML
storageClassMap: {infra: {hostDir: $DISKS, volumeMode: Block, minVolumes: 1}}
storageDriver: {type: Manual, manual: {storageClassMapping: [{infraStorageClassName: infra, guestStorageClassName: $ID-guest}]}}
removeNodeNotReadyTaint: true
provisionerNotReadyNodeTaintKey: $TAINT
YAML
    echo "$CLASSES/$ID-guest" >>"$WORK/objects"
    node_patch "{\"metadata\": {\"labels\": {\"kubernetes.io/os\": \"linux\"}},
        \"spec\": {\"taints\": [{\"key\": \"$TAINT\", \"effect\": \"NoSchedule\"}]}}"
    confine --set 'controller.tolerations[0].key=own,controller.tolerations[0].operator=Exists'
    confined_agent_start
    wait_state a Waiting
    equal "$(node_get '.spec.taints[].key')" "$TAINT"

    pod=$(object_get "/apis/apps/v1/namespaces/$NAMESPACE/deployments/$ID-controller" '{metadata: {name: "controller"}, spec: .spec.template.spec}')
    equal "$(jq -c '[.spec.tolerations[].key]' <<<"$pod")" "[\"own\",\"$TAINT\"]"
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "$pod" >/dev/null
    equal "$(pod_node controller)" "$NODE"
    confined_controller_start
    wait_node '.spec.taints == null'
}

@test "under the policies, a pod's claims are served together" {
    disk=$(disk_create 34M)
    CLASS=$ID-dynamic
    class_create_dynamic "$CLASS"
    config_write <<<"storageClassMap: {$CLASS: {provisioning: Partition, deviceSelector: {paths: [$disk], deviceTypes: [loop], settleTime: 0s}}}"
    confine
    confined_controller_start
    confined_agent_start
    wait_object "$DRIVER" .spec.storageCapacity
    claim_create data Filesystem 4Mi
    claim_create wal Filesystem 4Mi
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: db}
spec:
  serviceAccountName: $ID
  nodeSelector: {kubernetes.io/hostname: host-$NODE}
  containers: [{name: main, image: none}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: wal, persistentVolumeClaim: {claimName: wal}}]" >/dev/null
    equal "$(pod_node db)" "$NODE"
    not grep -i 'denied\|forbidden' "$WORK/$AGENT/agent.log" "$(controller_dir)/agent.log"
}

@test "capacity is published without a rescan once a duplicate hostname label is mended" {
    config_class "volumeMode: Block"
    confine
    node_create "$NODE-twin" "host-$NODE"
    wait_for refused "ValidatingAdmissionPolicy '$ID-affinity'" POST "$PVS" "$(pv_body "$NODE" "checked | terms([host(\"host-$NODE\")])")"
    confined_agent_start
    wait_log "cannot publish capacity"
    NODE=$NODE-twin node_patch '{"metadata": {"labels": {"kubernetes.io/hostname": "mended"}}}'
    wait_object "${CAPACITIES/localvol/$NAMESPACE}" '.items | length == 1'
}
