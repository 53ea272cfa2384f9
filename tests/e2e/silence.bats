#!/usr/bin/env bats
# Troubles that nothing but the controller would tell of.

load ../lib/e2e

@test "a claim on a guest class that no node has offered is told so" {
    local guest=$ID-guest
    echo "$CLASSES/$guest" >>"$WORK/objects"
    config_class -- "storageDriver: {type: Manual, manual: {storageClassMapping: [
        {infraStorageClassName: $CLASS, guestStorageClassName: $guest}]}}"
    controller_start
    CLASS=$guest claim_create data Block
    wait_warning data NoFreeVolume "no volume of the class $guest is free: no node has offered one"
}

@test "a claim that was given to a node with no agent is told what to do, and goes back once the node is gone" {
    local selected='.metadata.annotations["volume.kubernetes.io/selected-node"]'
    config_class "provisioning: Directory"
    api DELETE "$CLASSES/$CLASS" >/dev/null
    class_create_dynamic "$CLASS"
    node_create "$NODE-bare"
    object_create "$INVENTORIES" "$NODE" "{apiVersion: localvol.io/v1alpha1, kind: LocalVolumeNode, metadata: {name: $NODE}}"
    claim_create served Filesystem
    claim_select served
    claim_create data Filesystem
    claim_select data "$NODE-bare"
    CLASS=$CLASS-other claim_create other Filesystem
    claim_select other "$NODE-bare"
    controller_start
    wait_warning data ProvisioningFailed "the node $NODE-bare, where no agent has reported"

    api DELETE "$NODES/$NODE-bare" >/dev/null
    wait_warning data ProvisioningFailed "the node $NODE-bare, which does not exist"
    wait_object "$(claim_path data)" "[$selected, .metadata.labels[]?] == [null]"
    equal "$(object_get "$(claim_path served)" "$selected") $(object_get "$(claim_path other)" "$selected")" "$NODE $NODE-bare"
    not grep -F "the node $NODE," <(claim_warnings served)
}

@test "an edit that only adds a misspelt key is warned of" {
    config_class
    controller_start
    wait_leading
    config_class -- "nodeClenup: {storageClassNames: [$CLASS]}"
    as_controller wait_log "did you mean nodeCleanup"
}
