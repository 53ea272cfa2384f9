load ../lib/e2e

# Another copy of upstream's chart can be tried in place of the stand-in.
UPSTREAM_CHART=${UPSTREAM_CHART:-$BATS_TEST_DIRNAME/stand-in}

setup() {
    work_begin && namespace_create && node_create
    node_patch "{\"metadata\": {\"labels\": {\"test\": \"$ID\", \"kubernetes.io/os\": \"linux\"}}}"
    FULLNAME=$ID-local-static-provisioner
    PODS=/api/v1/namespaces/$NAMESPACE/pods
    cat >"$WORK/values.yaml" <<YAML
nodeSelector: {test: $ID}
classes:
  - {name: $CLASS, hostDir: $DISKS, volumeMode: Block, blockCleanerCommand: [/scripts/dd_zero.sh, 2], storageClass: true}
YAML
    helm install "$ID" "$UPSTREAM_CHART" -n "$NAMESPACE" -f "$WORK/values.yaml" >/dev/null
}

teardown() { chart_teardown; }

upgrade() { helm upgrade "$ID" "$CHART" -n "$NAMESPACE" --set controller.enabled=false "$@" 2>&1; }

# upgrade_refused MESSAGE FLAG...
upgrade_refused() {
    run upgrade "${@:2}"
    ((status != 0)) && contains "$output" "$1"
}

config_fetch() { api GET "/api/v1/namespaces/$NAMESPACE/configmaps/$FULLNAME-config" | config_write; }
wait_container() { wait_object "$PODS" "[.items[].spec | .containers[].name, .nodeName] == [\"$1\", \"$NODE\"]"; }

# With no kubelet, the test ends the old pod. Until it does, no new one may exist.
pod_replace() {
    local old
    old=$(wait_json 'select(.items[0].metadata.deletionTimestamp) | [.items[].metadata.name] | join(" ")' api GET "$PODS")
    equal "$(object_get "$PODS" '[.items[].metadata.name] | join(" ")')" "${old%% *}"
    pod_delete "$old"
    wait_container "$1"
}

@test "an upgrade that would run two agents, or drop the classes, is refused with the remedy" {
    upgrade_refused "--set nameOverride=local-static-provisioner --set fullnameOverride=$FULLNAME" -f "$WORK/values.yaml"
    upgrade_refused "classes is empty" --set nameOverride=local-static-provisioner
    upgrade_refused "--reset-then-reuse-values" --set nameOverride=local-static-provisioner --reuse-values
    equal "$(helm history "$ID" -n "$NAMESPACE" -o json | jq length)" 1
}

@test "a release moves to localvol and back, and its classes and Bound volumes stay as they are" {
    bound=$(disk_link a)
    disk_link b >/dev/null
    pv_create_upstream a Block
    claim_bind "$(pv_name a)"
    disk_fill "$bound"
    facts() {
        object_get "$CLASSES/$CLASS" .metadata.uid
        object_get "/apis/apps/v1/namespaces/$NAMESPACE/daemonsets" '[.items[].metadata.uid]'
        pv_get "$(pv_name a)" '[.metadata.uid, .metadata.annotations["pv.kubernetes.io/provisioned-by"], .spec, .status.phase]'
        disk_sum "$bound"
    }
    before=$(facts)
    wait_object "$PODS" '.items[0].spec.nodeName'
    config_fetch
    upstream_config=$("$LOCALVOL" check-config "$CONFIG")

    upgrade -f "$WORK/values.yaml" --set nameOverride=local-static-provisioner
    pod_replace localvol
    config_fetch
    equal "$("$LOCALVOL" check-config "$CONFIG")" "$upstream_config"
    contains "$(jq -r .data.storageClassMap "$CONFIG")" "mountDir: $DISKS" # upstream requires it

    kubeconfig_print "$(bound_token "$FULLNAME" Pod "$(object_get "$PODS" '.items[0].metadata.name')")" >"$WORK/kubeconfig"
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start --namespace "$NAMESPACE"
    wait_state a Claimed
    wait_pv "$(pv_name b)"
    wait_object "$PVS/$(pv_name a)" '.metadata.labels["localvol.io/node"]'
    equal "$(facts)" "$before"
    upgrade_refused "stateDir must stay /var/lib/localvol" --reuse-values --set stateDir=/srv/other

    agent_stop
    helm rollback "$ID" 1 -n "$NAMESPACE"
    pod_replace provisioner
    equal "$(facts)" "$before"
    # All that upstream needs to take a PV of ours for its own: the name, the provisioner, the class and the path.
    equal "$(pv_get "$(pv_name b)" '[.metadata.annotations["pv.kubernetes.io/provisioned-by"], .spec.storageClassName,
        .spec.local.path, (.metadata.finalizers - ["kubernetes.io/pv-protection"] | tostring)] | join(" ")')" \
        "local-volume-provisioner-$NODE-$(node_get .metadata.uid) $CLASS $DISKS/b []"
    object_absent "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/$FULLNAME"
}
