#!/usr/bin/env bats
# storageDriver: the StorageClasses that the controller keeps, and the PVs that agents offer under their names.

load ../lib/e2e
load ../lib/dynamic

setup() {
    e2e_setup
    A=$ID-a B=$ID-b FAST=$ID-fast SLOW=$ID-slow
    NODE_CAPACITIES="$CAPACITIES?labelSelector=localvol.io/node%3D$NODE"
    mkdir "$WORK/a" "$WORK/b"
    printf "$CLASSES/%s\n" "$FAST" "$SLOW" >>"$WORK/objects"
}

# two_classes [TOP-LEVEL LINE...]
two_classes() {
    printf '%s\n' "storageClassMap:" "  $A: {hostDir: $WORK/a, volumeMode: Block, default: true}" \
        "  $B: {hostDir: $WORK/b, volumeMode: Block}" "$@" | config_write
}

# manual INFRA:GUEST[:MORE KEYS]...: prints the key storageDriver.
manual() {
    local item infra guest more list=''
    for item; do
        IFS=: read -r infra guest more <<<"$item"
        list+="{infraStorageClassName: $infra, guestStorageClassName: $guest, $more}, "
    done
    echo "storageDriver: {type: Manual, manual: {storageClassMapping: [$list]}}"
}

cluster_status() { "$LOCALVOL" status --cluster --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig" "$@"; }
wait_mapping() { wait_json ".classMapping | $1" cluster_status --json >/dev/null; }
wait_offer() { wait_object "$PVS/$1" ".status.phase == \"Available\" and .spec.storageClassName == \"$2\" and ${3:-true}"; }

wait_guest_capacity() { wait_object "$NODE_CAPACITIES" "any(.items[]; .storageClassName == \"$1\" and .capacity == \"$2\")"; }

two_disks() {
    DISK_A=$(DISKS=$WORK/a disk_link one)
    DISKS=$WORK/b disk_link two >/dev/null
    PV_A=$(CLASS=$A pv_name one) PV_B=$(CLASS=$B pv_name two)
}

@test "Manual: PVs and capacity bear the guest's name, and unclaimed PVs follow each change" {
    two_disks
    two_classes "$(manual "$A:$FAST")"
    agent_start
    wait_state one Waiting MappingNotInForce
    wait_state two Skipped ClassNotMapped
    controller_start
    wait_offer "$PV_A" "$FAST"
    equal "$(object_get "$CLASSES/$FAST" '[.provisioner, .volumeBindingMode, .reclaimPolicy]')" \
        '["kubernetes.io/no-provisioner","WaitForFirstConsumer","Delete"]'
    wait_guest_capacity "$FAST" 16Mi
    pv_absent "$PV_B"

    local options='reclaimPolicy: Retain, mountOptions: [noatime]'
    two_classes "$(manual "$A:$FAST:$options" "$B:$FAST:$options")"
    wait_offer "$PV_A" "$FAST" '.spec.persistentVolumeReclaimPolicy == "Retain" and .spec.mountOptions == ["noatime"]'
    wait_offer "$PV_B" "$FAST"
    wait_guest_capacity "$FAST" 32Mi

    two_classes "$(manual "$A:$FAST:reclaimPolicy: Retain" "$B:$SLOW")"
    wait_offer "$PV_A" "$FAST" '.spec.mountOptions == null'
    wait_offer "$PV_B" "$SLOW"

    two_classes "$(manual "$A:$FAST:reclaimPolicy: Retain" "$B:$SLOW")" "infraStorageClassEnforcement: {allowList: [$A]}"
    wait_state two Skipped ClassNotAllowed
    pv_absent "$PV_B"

    class_create "$A"
    two_classes
    wait_offer "$PV_A" "$A"
    wait_for object_absent "$CLASSES/$FAST"
    wait_for object_absent "$CLASSES/$SLOW"
    wait_mapping '. == null'
}

@test "a guest with claimed volumes is not re-pointed, and an unmapped class is still wiped" {
    local version
    two_disks
    version=$(object_get "$CLASSES/$CLASS" .metadata.resourceVersion)
    two_classes "$(manual "$A:$FAST" "$B:$CLASS")"
    agent_start
    controller_start
    wait_mapping ".refused[\"$CLASS\"] // \"\" | contains(\"not made by localvol\")"
    CLASS=$FAST claim_bind "$PV_A"
    disk_fill "$DISK_A"

    two_classes "$(manual "$B:$FAST" "$A:$SLOW")"
    wait_mapping ".inForce == {\"$FAST\": [\"$A\"]} and (.refused | keys) == [\"$FAST\", \"$SLOW\"]"
    contains "$(cluster_status --namespace localvol)" "Refused: $FAST cannot be re-pointed"
    DISKS=$WORK/a disk_link three >/dev/null
    wait_offer "$(CLASS=$A pv_name three)" "$FAST"
    wait_state two Waiting MappingNotInForce

    # Taking the guest away first is no way round.
    two_classes "$(manual "$B:$SLOW")"
    wait_for object_absent "$CLASSES/$FAST"
    two_classes "$(manual "$B:$FAST")"
    wait_mapping ".inForce == {} and (.refused | keys) == [\"$FAST\"]"
    disk_has "$DISK_A"

    claim_delete
    wait_state one Skipped ClassNotMapped
    disk_is_zero "$DISK_A"
    wait_offer "$PV_B" "$FAST"
    wait_mapping '.refused == {}'
    equal "$(object_get "$CLASSES/$CLASS" .metadata.resourceVersion)" "$version"
}

@test "Default: one guest, which is the cluster's default only while there is no other" {
    local mark=storageclass.kubernetes.io/is-default-class
    two_disks
    two_classes 'storageDriver: {type: Default}'
    echo "$CLASSES/localvol-default" >>"$WORK/objects"
    api PATCH "$CLASSES/$CLASS" "{\"metadata\": {\"annotations\": {\"$mark\": \"true\"}}}" >/dev/null
    agent_start
    controller_start
    wait_offer "$PV_A" localvol-default
    wait_state two Skipped ClassNotMapped
    equal "$(object_get "$CLASSES/localvol-default" ".metadata.annotations[\"$mark\"]")" null
    api DELETE "$CLASSES/$CLASS" >/dev/null
    wait_object "$CLASSES/localvol-default" ".metadata.annotations[\"$mark\"] == \"true\""
}

@test "enforcement refuses a hand-made StorageClass until a reload allows it" {
    local base
    pool_disk a 34M >/dev/null
    config_partition
    base=$(<"$CONFIG")
    config_write <<<"$base"$'\n'"$(manual "$CLASS:$FAST")"
    class_create_dynamic "$SLOW" "parameters: {infraStorageClassName: $CLASS}"
    agent_start
    controller_start
    wait_guest_capacity "$FAST" 32Mi
    CLASS=$FAST claim_create guest Block
    claim_select guest
    equal "$(pv_get "$(claim_volume guest)" .spec.storageClassName)" "$FAST"

    config_write <<<"$base"$'\n'"storageDriver: {type: Manual, manual: {storageClassMapping: []}}"
    wait_for object_absent "$CLASSES/$FAST"
    wait_object "$NODE_CAPACITIES" '.items == []'
    CLASS=$SLOW claim_create sneak Block
    claim_select sneak
    wait_event sneak ".message | contains(\"$SLOW may not draw on the infra class $CLASS\")"
    equal "$(pv_count)" 1

    config_write <<<"$base"$'\n'"infraStorageClassEnforcement: {allowList: [$CLASS]}"
    claim_volume sneak
}
