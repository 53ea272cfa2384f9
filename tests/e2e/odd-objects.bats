#!/usr/bin/env bats
# Objects that the API server accepts, and that a JSON library or a C string does not.

load ../lib/e2e

# repeated TEXT COUNT
repeated() { jq -jn --arg text "$1" "\$text * $2"; }

# post COLLECTION: creates the object that is on standard input, in JSON, and keeps the server's copy in $WORK/stored.
post() {
    api_curl --fail-with-body -H 'Content-Type: application/json' --data-binary @- -o "$WORK/stored" \
        "$(<"$LOCALVOL_CLUSTER/url")$1" || fail "$(head -c 1000 "$WORK/stored")"
}

# odd_claim NAME METADATA LIMITS: it is labelled for $NODE, so that the agent reads it too.
odd_claim() {
    printf '{"metadata": {"name": "%s", "labels": {"localvol.io/node": "%s"}%s}, "spec": {"storageClassName": "someone-elses",
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}, "limits": {%s}}}}' \
        "$1" "$NODE" "${2:+, $2}" "$3" | post "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims"
}

# managed FIELDS
managed() {
    printf '"managedFields": [{"manager": "a", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": %s}]' "$1"
}

# explained NAME: the controller has read a new claim, and so all that came before it.
explained() {
    claim_create "$1" Block && wait_json '.items != []' claim_warnings "$1" >/dev/null
}

@test "no claim halts the controller or an agent, in a watch or in a list" {
    config_class "provisioning: Directory" "quota: false"
    class_create_dynamic "$CLASS-dynamic" "parameters: {infraStorageClassName: $CLASS}"
    controller_start
    wait_leading

    odd_claim nul "" '"a\u0000b": "1"'
    grep -qF 'a\u0000b' "$WORK/stored"
    odd_claim node '"annotations": {"volume.kubernetes.io/selected-node": "\u0000", "volume.beta.kubernetes.io/storage-class": "a\u0000"}' \
        '"storage": "1e300"'
    odd_claim bytes "$(managed $'{"f:a\xff": {}}')" ""
    LC_ALL=C grep -qaF $'f:a\xff' "$WORK/stored"
    odd_claim deep "$(managed "$(repeated '{"f:a":' 2100){}$(repeated '}' 2100)")" ""
    (($(grep -o '"f:a"' "$WORK/stored" | wc -l) == 2100))
    odd_claim large "" "\"$(repeated '<' 1500000)\": \"1\""
    (($(stat -c %s "$WORK/stored") > 8 << 20))
    explained watched
    controller_stop

    controller_start
    wait_leading
    explained listed
    agent_start
    CLASS=$CLASS-dynamic claim_create last Block
    claim_select last
    wait_warning last ProvisioningFailed ""
}

@test "a path with a NUL in it is not taken for the path before the NUL" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    disk_fill "$disk"
    object_create "$PVS" "$ID" "
metadata:
  name: $ID
  annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-$NODE-$(node_get .metadata.uid)}
spec:
  storageClassName: $CLASS
  capacity: {storage: 16Mi}
  accessModes: [ReadWriteOnce]
  local: {path: \"$DISKS/a\\0b\"}
  volumeMode: Block
  persistentVolumeReclaimPolicy: Delete
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [host-$NODE]}]}]}"
    claim_bind "$ID"
    agent_start
    wait_state "$ID" Missing
    claim_delete
    wait_pv "$ID" Released
    wait_state a Held
    not disk_is_zero "$disk"
}
