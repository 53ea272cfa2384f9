#!/usr/bin/env bats
# The controller: its Lease, the labels on claims, and why a claim stays Pending.

# bats file_tags=long
load ../lib/e2e

wait_label() { wait_object "$(claim_path "$1")" ".metadata.labels[\"localvol.io/node\"] == $2"; }
label_of() { object_get "$(claim_path "$1")" '.metadata.labels["localvol.io/node"]'; }
holder() { object_get "$LEASE" '.spec.holderIdentity // "" | sub("_.*"; "")'; }

# $DYNAMIC is a StorageClass of ours.
setup() {
    e2e_setup
    DYNAMIC=$ID-dynamic
    config_class
    class_create_dynamic "$DYNAMIC" "parameters: {infraStorageClassName: $CLASS}"
}

@test "a claim's label follows the scheduler's choice, and other claims are left alone" {
    claim_create other Block
    claim_select other
    CLASS=$DYNAMIC claim_create data Block
    controller_start
    pod_create db data Block
    wait_label data '(.metadata.annotations["volume.kubernetes.io/selected-node"] // "none yet")'

    CLASS=$DYNAMIC claim_create moved Block
    claim_select moved
    wait_label moved "\"$NODE\""
    long=$(printf 'long%.0s' {1..20})
    node_create "$long" "$NODE-long"
    claim_select moved "$long"
    wait_object "$(claim_path moved)" '.metadata.labels["localvol.io/node"] | startswith("long") and length <= 63'
    api PATCH "$(claim_path moved)" '{"metadata": {"annotations": {"volume.kubernetes.io/selected-node": null}}}' >/dev/null
    wait_label moved null
    equal "$(label_of other)" null
}

@test "one controller leads, hands over when it stops, and stands down when its Lease is taken" {
    CONTROLLER=a controller_start
    CONTROLLER=a wait_leading
    CONTROLLER=b controller_start
    AGENT=b wait_log "standing by: a_"
    AGENT=b wait_for agent_http /ready
    CONTROLLER=b not controller_leads

    CONTROLLER=a controller_stop
    not equal "$(holder)" a
    CONTROLLER=b wait_leading

    api PATCH "$LEASE" '{"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}}' >/dev/null
    AGENT=b wait_log "lost the Lease"
    CLASS=$DYNAMIC claim_create data Block
    claim_select data
    AGENT=b wait_log "standing by: other"
    equal "$(label_of data)" null

    api PATCH "$LEASE" '{"spec": {"leaseDurationSeconds": 1}}' >/dev/null
    wait_label data "\"$NODE\""
    equal "$(holder)" b
}

@test "a frozen leader is replaced, and writes nothing when it thaws" {
    writes() { AGENT=a agent_http /metrics | grep -E '^local_volume_provisioner_apiserver_requests_total.*(create|update|patch)'; }
    CONTROLLER=a controller_start
    CONTROLLER=a wait_leading
    AGENT=a wait_log "does not heed"
    before=$(writes)
    AGENT=a agent_signal STOP
    CONTROLLER=b controller_start
    CLASS=$DYNAMIC claim_create data Block
    claim_select data
    wait_label data "\"$NODE\""
    equal "$(holder)" b

    AGENT=a agent_signal CONT
    AGENT=a wait_log "standing by: b_"
    equal "$(writes)" "$before"
}

@test "a static claim that fits no Available PV is told which field is at fault" {
    config_class "volumeMode: Block"
    disk_link a >/dev/null
    agent_start
    wait_pv "$(pv_name a)"
    size=$(pv_get "$(pv_name a)" .spec.capacity.storage)
    claim_create_as mode ReadWriteOnce Filesystem 1Mi
    claim_create_as access ReadWriteMany Block 1Mi
    claim_create_as size ReadWriteOnce Block 1Ti
    claim_create picky Block 1Mi "selector: {matchLabels: {tier: gold}}"
    controller_start

    wait_warning mode NoMatchingVolume "fits: volumeMode is Filesystem, and all are Block"
    wait_warning access NoMatchingVolume "fits: accessModes has ReadWriteMany, and they offer ReadWriteOnce"
    wait_warning size NoMatchingVolume "fits: resources.requests.storage is 1Ti, and the largest has $size"
    equal "$(claim_warnings picky | jq '.items | length')" 0
}

@test "when no volume is free, the claim is told where they are, and the Event follows them" {
    config_class "volumeMode: Block"
    disk_link a >/dev/null
    held=$(disk_create)
    mkfs.ext4 -q "$held"
    ln -s "$held" "$DISKS/b"
    agent_start
    claim_bind "$(pv_name a)"
    controller_start
    claim_create late Block
    wait_warning late NoFreeVolume "no volume of the class $CLASS is free: 1 claimed; 1 held on $NODE"

    agent_command cordon b
    agent_command release b --wipe
    wait_warning late NoFreeVolume "1 claimed; 1 cordoned on $NODE"
    equal "$(claim_warnings late | jq '.items | length')" 1
}

@test "a PV of ours names the other PVs that may lead to its storage, for as long as they exist" {
    local a b version
    wait_shared() { wait_object "$PVS/$1" ".metadata.annotations[\"localvol.io/shared-with\"] == $2"; }
    disk_link a >/dev/null
    disk_link b >/dev/null
    a=$(pv_name a) b=$(pv_name b)
    config_class 'volumeMode: Block'
    agent_start
    claim_bind "$a"
    claim_bind "$b" other
    wait_pv "$b" Bound
    agent_stop
    version=$(pv_get "$b" .metadata.resourceVersion)
    node_create "$NODE-b"
    NODE=$NODE-b pv_create_local "$ID-elsewhere" "$DISKS/b" Block Retain
    pv_create_local "$ID-beside" "$DISKS/bb" Block Retain
    controller_start

    pv_create_local "$ID-same" "$DISKS//./a/" Block Retain
    wait_shared "$a" "\"$ID-same\""
    pv_create_local "$ID-inside" "$DISKS/a/part" Filesystem Retain
    wait_shared "$a" "\"$ID-inside,$ID-same\""
    equal "$(pv_get "$b" .metadata.resourceVersion)" "$version"
    equal "$(pv_get "$ID-same" '.metadata.annotations["localvol.io/shared-with"]')" null

    api DELETE "$NODES/$NODE" >/dev/null
    pv_create_local "$ID-device" /dev/localvol/none Block Retain
    wait_shared "$b" "\"$ID-device\""
    wait_shared "$a" "\"$ID-device,$ID-inside,$ID-same\""

    controller_stop
    pv_delete "$ID-same"
    pv_delete "$ID-device"
    controller_start
    wait_shared "$b" null
    wait_shared "$a" "\"$ID-inside\""
    pv_delete "$ID-inside"
    wait_shared "$a" null
    equal "$(pv_get "$a" .spec.persistentVolumeReclaimPolicy)" Delete
}
