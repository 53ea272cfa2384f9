# shellcheck shell=bash
# Requests with an agent's credentials, $TOKEN. They are dry runs, which pass through admission like any other.

# attempt METHOD PATH [BODY]
attempt() {
    local type=application/yaml
    [[ $1 != PATCH ]] || type=application/merge-patch+json
    curl -q -sS --noproxy '*' --max-time 60 --fail-with-body --cacert "$LOCALVOL_CLUSTER/ca.crt" --capath "$LOCALVOL_CLUSTER" \
        -H "Authorization: Bearer $TOKEN" -H "Content-Type: $type" -X "$1" ${3:+--data-binary "$3"} \
        "$(<"$LOCALVOL_CLUSTER/url")$2?dryRun=All" 2>&1
}

# allowed METHOD PATH [BODY]
allowed() {
    local reply
    reply=$(attempt "$@") || fail "should have been allowed: $*"$'\n'"$reply"
}

# refused MESSAGE METHOD PATH [BODY]: the message tells a refusal by the intended rule from any other failure.
refused() {
    local reply
    if reply=$(attempt "${@:2}"); then
        fail "should have been refused: ${*:2}"
    else
        contains "$reply" "$1"
    fi
}

# pv_body NODE [JQ EDIT]: a PV as that node's agent would make it, named $ID-NODE, if the hostname label is the name.
pv_body() {
    jq -cn --arg id "$ID" --arg node "$1" '
        def host($name): {matchExpressions: [{key: "kubernetes.io/hostname", operator: "In", values: [$name]}]};
        def terms($terms): .spec.nodeAffinity.required.nodeSelectorTerms = $terms;
        def labelled($value): .metadata.labels["localvol.io/node"] = $value;
        def checked: .metadata.labels["localvol.io/check-affinity"] = "true";
        def by($name): .metadata.annotations["pv.kubernetes.io/provisioned-by"] = $name;
        {metadata: {name: "\($id)-\($node)", annotations: {"localvol.io/node-name": $node}},
         spec: {capacity: {storage: "1Gi"}, accessModes: ["ReadWriteOnce"], local: {path: "/mnt/a"},
                storageClassName: $id, persistentVolumeReclaimPolicy: "Delete"}}
        | labelled($node) | terms([host($node)])
        | by("local-volume-provisioner-\($node)-0b6f6e2a-58d1-4c0e-9d6b-3f1f5a7c9e21") | '"${2:-.}"
}

# pv_put NODE [JQ EDIT]: the administrator makes that PV. Prints its path.
pv_put() {
    local body name
    body=$(pv_body "$@") && name=$(jq -r .metadata.name <<<"$body") && object_create "$PVS" "$name" "$body" && echo "$PVS/$name"
}

# policy_install [HELM FLAG...]: returns once both policies are in force, with $TOKEN that of the agent's pod on $NODE.
policy_install() {
    chart_install --set nodeSelector.none=none "$@" && node_create "$ID-witness" "$ID-witness" &&
        TOKEN=$(pod_token "$ID" "$ID-witness") &&
        wait_for refused "ValidatingAdmissionPolicy '$ID'" POST "$PVS" "$(pv_body nobody)" &&
        wait_for refused "ValidatingAdmissionPolicy '$ID-affinity'" POST "$PVS" \
            "$(pv_body "$ID-witness" "checked | terms([host(\"$(node_get '.metadata.labels["kubernetes.io/hostname"]')\")])")" &&
        TOKEN=$(pod_token "$ID" "$NODE")
}

setup() { e2e_setup && needs_kubernetes 31; }
teardown() { chart_teardown; }
