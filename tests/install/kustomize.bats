# shellcheck disable=SC2034 # allowed and refused read $TOKEN
load ../lib/e2e
load policy

teardown() {
    [[ ! -f ${WORK:-}/installed.json ]] || kubectl delete --ignore-not-found -f "$WORK/installed.json" >/dev/null
    e2e_teardown
}

@test "the policies follow the accounts that an overlay moves and renames" {
    mkdir "$WORK/overlay"
    cp -r "$ROOT/packaging/manifests" "$WORK/base"
    echo "{resources: [../base], namespace: $NAMESPACE, namePrefix: $ID-, nameSuffix: -b}" >"$WORK/overlay/kustomization.yaml"
    kubectl kustomize "$WORK/overlay" | kubectl patch --local -f - --type merge -p '{}' -o json |
        jq 'select(.kind | test("Account|Role|Policy"))' >"$WORK/installed.json"
    kubectl create -f "$WORK/installed.json"
    node_create "$NODE-b"
    theirs=$(pv_put "$NODE-b" '.spec.claimRef = {namespace: "a", name: "b"} | .spec.persistentVolumeReclaimPolicy = "Retain"')
    delete='{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'

    TOKEN=$(pod_token "$ID-localvol-b" "$NODE")
    wait_for refused "does not belong" PATCH "$theirs" "$delete"
    wait_for refused "also select the Node $NODE-b" POST "$PVS" "$(pv_body "$NODE" "checked | terms([host(\"host-$NODE-b\")])")"
    allowed POST "$PVS" "$(pv_body "$NODE" "checked | terms([host(\"host-$NODE\")])")"

    TOKEN=$(account_token "$NAMESPACE" "$ID-localvol-controller-b")
    wait_for refused "may only set a PV to Retain" PATCH "$theirs" "$delete"
    allowed PATCH "$theirs" '{"metadata": {"annotations": {"localvol.io/cleanup": "1"}}}'

    # Neither a like name nor the right to do everything makes an account one of ours.
    api POST "/api/v1/namespaces/$NAMESPACE/serviceaccounts" "metadata: {name: localvol-controller-backup}"
    object_create /apis/rbac.authorization.k8s.io/v1/clusterrolebindings "$ID-backup" "
metadata: {name: $ID-backup}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: localvol-controller-backup, namespace: $NAMESPACE}]"
    TOKEN=$(account_token "$NAMESPACE" localvol-controller-backup)
    wait_for allowed PATCH "$theirs" "$delete"
}
