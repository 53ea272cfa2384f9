#!/usr/bin/env bats
# The controller's part in snapshots, restores and clones, and what `why` says of them. Thin volumes need a device
# mapper, so the tests play the agents.
# shellcheck disable=SC2034,SC2153 # the harness has these variables

load ../lib/e2e
load ../lib/plugin
load ../lib/snapshots

setup() {
    work_begin && namespace_create && node_create && node_create "$NODE-b" && class_create_dynamic "$CLASS" &&
        thin_config && snapshots_ensure
}

teardown() {
    contents_remove
    e2e_teardown
}

# thin_config [TOP-LEVEL LINE...]
thin_config() { printf '%s\n' "storageClassMap: {$CLASS: {provisioning: Thin, volumeGroup: $ID}}" "$@" | config_write; }

# pod NAME SPEC CLAIM...
pod() {
    local claim volumes=''
    for claim in "${@:3}"; do volumes+="{name: $claim, persistentVolumeClaim: {claimName: $claim}}, "; done
    wait_for api GET "/api/v1/namespaces/$NAMESPACE/serviceaccounts/default" >/dev/null &&
        api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: $1}
spec: {containers: [{name: main, image: none}], volumes: [$volumes], $2}" >/dev/null
}

pin() { echo "nodeSelector: {kubernetes.io/hostname: host-$1}"; }

prefer() {
    echo "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100,
        preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [host-$1]}]}}]}}"
}

restore() { copy_request "$1" Block 4Mi snapshot "$2"; }
clone() { copy_request "$1" Block 4Mi claim "$2"; }
thin_claim() { claim_create "$1" Block 4Mi && volume_pretend "$@"; }

LABEL='.metadata.labels["localvol.io/node"]'
SELECTED='.metadata.annotations["volume.kubernetes.io/selected-node"]'
wait_given() { wait_object "$(claim_path "$1")" "$SELECTED == \"$2\" and $LABEL == \"$2\""; }
wait_unschedulable() { wait_object "/api/v1/namespaces/$NAMESPACE/pods/$1" 'any(.status.conditions[]?; .reason == "Unschedulable")'; }
never_warned() { equal "$(claim_warnings "$1" | jq -c "[.items[] | select(.reason == \"$2\") | .message]")" '[]'; }

# long_label NODE: the label of a name that is too long for one ends in its FNV-1a digest.
long_label() {
    local byte hash=0xcbf29ce484222325
    for byte in $(printf %s "$1" | od -An -v -tu1); do hash=$(((hash ^ byte) * 0x100000001b3)); done
    printf '%.46s_%016x\n' "$1" "$hash"
}

# claims_ever_labelled NODE VERSION: what that node's agent would have seen since then.
claims_ever_labelled() {
    api GET "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims?labelSelector=localvol.io/node%3D$1&watch=1&timeoutSeconds=1&resourceVersion=$2" |
        jq -rs 'map(.object.metadata.name) | unique | join(" ")'
}

@test "contents get the label of their node, also if the kinds come after the controller" {
    local long label
    kubectl delete crd volumesnapshot{,content}s.snapshot.storage.k8s.io
    wait_for object_absent "$CONTENTS"
    long=$ID.$(printf 'a%.0s' {1..60})
    label=$(long_label "$long")
    node_create "$long" "$ID-long"
    thin_claim source
    restore early far
    clone twin source
    controller_start
    wait_leading
    wait_given twin "$NODE"
    wait_warning early ProvisioningDelayed "lacks the snapshot CRDs"

    snapshots_define
    CONTENT_DRIVER=other.example.com snapshot_bind foreign "volumeHandle: '$(handle_new)'"
    CONTENT_LABELS="localvol.io/node: $NODE-b" snapshot_bind moved "volumeHandle: '$(handle_new)'"
    snapshot_bind bad "snapshotHandle: snap-0123"
    snapshot_request taken source
    snapshot_bind imported "snapshotHandle: '$(handle_new "$NODE-b")'"
    snapshot_pretend far "$label"
    wait_content taken "$LABEL == \"$NODE\""
    wait_content imported "$LABEL == \"$NODE-b\""
    wait_object "$(claim_path early)" "$SELECTED == \"$long\" and $LABEL == \"$label\""
    wait_event "$NAMESPACE-bad" '.type == "Warning" and .reason == "BadHandle"'
    equal "$(object_get "$(content_path foreign)" "$LABEL")" null
    equal "$(object_get "$(content_path moved)" "$LABEL")" "$NODE-b"

    snapshot_delete foreign
    snapshot_delete bad
    wait_for content_absent bad
    not content_absent foreign
}

@test "a copy and its pod go to the source's node, whichever the scheduler chose, and no other agent sees it" {
    local version name
    node_create "$NODE-c"
    thin_claim source
    snapshot_pretend snap
    version=$(object_get "$(claim_path source)" .metadata.resourceVersion)
    restore restored snap
    clone cloned source
    claim_create sibling Block 4Mi
    pod one "$(prefer "$NODE-b")" restored
    pod two "$(prefer "$NODE-b")" cloned sibling
    for name in restored cloned sibling; do wait_object "$(claim_path "$name")" "$SELECTED == \"$NODE-b\""; done

    controller_start
    restore later snap
    wait_given later "$NODE"
    pod three "$(prefer "$NODE-b")" later
    for name in restored cloned sibling; do wait_given "$name" "$NODE"; done
    equal "$(object_get "$(claim_path cloned)" '.metadata.annotations["localvol.io/companions"]')" \
        "$(object_get "$(claim_path sibling)" .metadata.uid)"
    for name in restored cloned sibling later; do volume_pretend "$name"; done
    for name in one two three; do equal "$(pod_node "$name")" "$NODE"; done

    equal "$(claims_ever_labelled "$NODE-b" "$version")" sibling
    for name in restored cloned later; do never_warned "$name" SourceNodeUnschedulable; done
}

@test "a copy that waits is told why, and no agent sees it" {
    local name
    controller_start
    snapshot_bind unready "volumeHandle: '$(handle_new)'"
    snapshot_pretend lost "$NODE-gone"
    snapshot_bind bad "snapshotHandle: snap-0123"
    CONTENT_DRIVER=other.example.com snapshot_pretend foreign
    snapshot_pretend remade
    api PATCH "$(content_path remade)" '{"spec": {"volumeSnapshotRef": {"uid": "an-earlier-one"}}}'
    NAMESPACE=$NAMESPACE-other namespace_create
    NAMESPACE=$NAMESPACE-other snapshot_pretend theirs
    api POST "$SNAPSHOT_API/namespaces/$NAMESPACE/volumesnapshots" \
        '{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: stolen}}'
    api PATCH "$(snapshot_path stolen)/status" "{\"status\": {\"boundVolumeSnapshotContentName\": \"$NAMESPACE-other-theirs\"}}"
    claim_create unbound Block 4Mi
    pv_create_local "$ID-static" /mnt/a Block Retain
    claim_bind "$ID-static" static

    local -A snapshots=([theirs]="does not exist" [unready]="is not ready" [lost]="lies on a node that does not exist"
        [bad]="has a VolumeSnapshotContent with no label" [foreign]="is a snapshot of another driver"
        [remade]="is not bound to a VolumeSnapshotContent that names it" [stolen]="is not bound to a VolumeSnapshotContent that names it")
    local -A claims=([missing]="does not exist" [unbound]="has no volume yet" [static]="has no thin volume")
    for name in "${!snapshots[@]}"; do restore "of-$name" "$name" && claim_select "of-$name"; done
    for name in "${!claims[@]}"; do clone "of-$name" "$name" && claim_select "of-$name"; done
    claim_create populated Block 4Mi 'dataSourceRef: {apiGroup: example.com, kind: Image, name: a}'
    claim_select populated

    for name in "${!snapshots[@]}" "${!claims[@]}"; do
        wait_warning "of-$name" ProvisioningDelayed "$NAMESPACE/$name ${snapshots[$name]:-${claims[$name]}}"
        says "pvc/of-$name" SourceUnavailable "$NAMESPACE/$name ${snapshots[$name]:-${claims[$name]}}"
    done
    wait_warning populated ProvisioningFailed "left to a volume populator"
    says pvc/populated UnsupportedClaim "left to a volume populator"
    equal "$(object_get "$(claim_path '')" "[.items[] | select($LABEL) | .metadata.name]")" '[]'

    content_answer unready
    volume_pretend unbound "$NODE-b"
    wait_given of-unready "$NODE"
    wait_given of-unbound "$NODE-b"
}

@test "a claim is warned if its pod cannot run on the source's node, and not if that only waits" {
    local name
    snapshot_pretend snap
    snapshot_pretend far "$NODE-b"
    controller_start

    # The scheduler's first verdict stays on this pod while it waits for the volumes.
    pod waiting '' slow slow-sibling
    wait_unschedulable waiting
    restore slow snap
    wait_given slow "$NODE"
    claim_create slow-sibling Block 4Mi
    wait_given slow-sibling "$NODE"
    pod lone '' alone
    wait_unschedulable lone
    restore alone snap
    wait_given alone "$NODE"

    for name in made unmade here; do restore "$name" snap; done
    restore there far
    for name in made unmade here; do wait_given "$name" "$NODE"; done
    wait_given there "$NODE-b"
    volume_pretend made
    claim_create sibling Block 4Mi
    pod pinned "$(pin "$NODE-b")" made
    pod paired "$(pin "$NODE-b")" unmade sibling
    pod torn '' here there
    wait_warning made SourceNodeUnschedulable "only on the node $NODE, where the pod pinned cannot run: 0/"
    wait_warning unmade SourceNodeUnschedulable "only on the node $NODE, where the pod paired cannot run"
    wait_warning there SourceNodeUnschedulable "only on the node $NODE-b, where the pod torn cannot run"
    never_warned slow SourceNodeUnschedulable
    never_warned alone SourceNodeUnschedulable
}

@test "nodeCleanup removes a lost node's csi PVs and lets its deleted contents go, and nothing else does" {
    local pv name
    thin_claim old
    pv=$(claim_volume old)
    snapshot_pretend deleted
    snapshot_pretend kept
    snapshot_pretend alive "$NODE-b"
    controller_start
    for name in deleted kept alive; do wait_content "$name" "$LABEL"; done
    snapshot_delete deleted
    snapshot_delete alive
    claim_delete old
    api DELETE "$NODES/$NODE"
    wait_event "$NAMESPACE-deleted" '.reason == "NodeGone"'
    wait_pv "$pv" Released

    thin_config "nodeCleanup: {storageClassNames: [$CLASS], delay: 1s, dryRun: true}"
    as_controller wait_log "dry run: would delete the PV $pv"
    not content_absent deleted

    thin_config "nodeCleanup: {storageClassNames: [$CLASS], delay: 1s}"
    wait_for pv_absent "$pv"
    wait_for content_absent deleted
    not content_absent alive
    equal "$(object_get "$(content_path kept)" .metadata.finalizers)" "[\"$CONTENT_FINALIZER\"]"
}

# says SUBJECT REASON [TEXT...]: waits until `why` gives that reason, with each text in its message or remedy.
says() { wait_for answer_has "$@"; }

answer_has() {
    local reply text
    reply=$(with_plugin kubectl-localvol why -n "$NAMESPACE" ${AS:+--as "$AS"} "$1") || return
    for text in "$1: $2"$'\n' "${@:3}"; do
        contains "$reply" "$text" || return
    done
}

# report NODE LARGEST [VOLUME [THIN]]: its agent's LocalVolumeNode, with room for so many MiB.
report() {
    api GET "$INVENTORIES/$1" &>/dev/null ||
        object_create "$INVENTORIES" "$1" "{apiVersion: localvol.io/v1alpha1, kind: LocalVolumeNode, metadata: {name: $1}}"
    api PATCH "$INVENTORIES/$1/status" "{\"status\": {\"ready\": true, \"volumes\": [${3:-}], \"classes\": [{\"name\": \"$CLASS\",
        \"thin\": ${4:-true}, \"availableBytes\": $(($2 << 20)), \"maximumVolumeBytes\": $(($2 << 20))}]}}" >/dev/null
}

@test "why follows a copy from its source to its volume" {
    local pv
    controller_own_objects
    report "$NODE-b" 64
    thin_claim source
    clone data source
    says pvc/data NoAgent "only $NODE has the data source of the claim data"
    report "$NODE" 0 '' false
    report "$NODE-b" 64 '' false
    says pvc/data UnsupportedClaim "copies need provisioning: Thin"
    report "$NODE" 0
    report "$NODE-b" 64
    says pvc/data NoController "give it the node $NODE"
    controller_start
    says pvc/data NoRoom "only $NODE has the data source" "add a disk to the class $CLASS on $NODE,"
    report "$NODE" 64
    says pvc/data Provisioning "waits for the agent on $NODE"

    api POST "/api/v1/namespaces/$NAMESPACE/events" "{metadata: {name: refusal}, reason: ProvisioningFailed,
        involvedObject: {kind: PersistentVolumeClaim, namespace: $NAMESPACE, name: data, uid: $(object_get "$(claim_path data)" .metadata.uid)},
        source: {component: localvol, host: $NODE}, lastTimestamp: '2030-01-01T00:00:00Z', message: a copy cannot be smaller}"
    says pvc/data ProvisioningRefused "the agent on $NODE" "a copy cannot be smaller"

    pod pinned "$(pin "$NODE-b")" data
    says pod/pinned NodeSelector "only $NODE has the data source of the claim data" $'or the node\'s labels'
    pod forced "nodeName: $NODE-b" data
    says pod/forced SchedulerSkipped "the data source of its claim data is on $NODE"
    pod_delete forced

    volume_pretend data
    pv=$(claim_volume data)
    says pod/pinned NodeSelector "only $NODE has the volume of the claim data"
    says pvc/data Ok "the PV $pv of the claim data, with 4 MiB on $NODE, is bound"
    report "$NODE" 0 "{\"name\": \"$pv\", \"class\": \"$CLASS\", \"state\": \"Claimed\", \"reason\": \"ThinPoolFull\"}"
    says "pv/$pv" ThinPoolFull
}

@test "why needs no more than the viewer's role for a restore, and says what it lacks" {
    local roles=/apis/rbac.authorization.k8s.io/v1/clusterroles rules
    rules=$(kubectl create --dry-run=client --validate=false -o json -f "$ROOT/packaging/chart/base/user-rights.yaml" | jq -cs '.[0].rules')
    object_create "$roles" "$ID-viewer" "{metadata: {name: $ID-viewer}, rules: $rules}"
    object_create "$roles" "$ID-blind" "{metadata: {name: $ID-blind}, rules: ${rules/volumesnapshotcontents/none}}"
    user_create "$ID-viewer" "$ID-viewer"
    user_create "$ID-blind" "$ID-blind"
    CONTENT_LABELS="localvol.io/node: $NODE" snapshot_bind snap "volumeHandle: '$(handle_new)'"
    restore data snap
    AS=$ID-viewer says pvc/data SourceUnavailable "is not ready"
    AS=$ID-blind says pvc/data NotChecked "you may not read volumesnapshotcontents"
}
