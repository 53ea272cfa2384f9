#!/usr/bin/env bats
# Patches on the objects that the agent and the controller make.

load ../lib/e2e
load ../lib/dynamic

setup() { e2e_setup; }

# patches [KIND NAME TYPE PATCH]...: the configuration, with these patches.
patches() {
    local list=''
    while (($#)); do
        list+="{resourceType: $1, resourceName: '$2', type: $3, patch: $4}, "
        shift 4
    done
    config_class -- "customizeComponents: {patches: [$list]}"
}

pv_patches() { patches PersistentVolume '*' merge "$1"; }
wait_unpatched() { wait_object "$1" '.metadata.annotations["localvol.io/patch-hash"] == null'; }

@test "patches come and go on free, claimed and adopted PVs, and leave others' marks alone" {
    free=$(pv_name a) claimed=$(pv_name b) adopted=$(pv_name c)
    disk_link a && disk_link b && disk_link c
    pv_create_upstream c Filesystem
    patches
    agent_start
    claim_bind "$claimed"
    wait_pv "$free"
    wait_object "$PVS/$adopted" '.metadata.annotations["localvol.io/identity"]'
    equal "$(pv_list | jq -c '[.items[].metadata.annotations | keys[] | select(test("patch"))]')" '[]'
    uids=$(pv_list | jq -c '[.items[].metadata.uid]')

    patches PersistentVolume 'local-pv-*' merge '{metadata: {labels: {backup: "no"}}, spec: {mountOptions: [noatime]}}' \
        PersistentVolume "$free" json "'[{\"op\": \"replace\", \"path\": \"/metadata/labels/backup\", \"value\": \"later\"}]'" \
        PersistentVolume "$free" strategic '{spec: {accessModes: [ReadOnlyMany]}}'
    wait_object "$PVS/$free" '.metadata.labels.backup == "later" and .spec.accessModes == ["ReadOnlyMany"]'
    for pv in "$claimed" "$adopted"; do
        wait_object "$PVS/$pv" '.metadata.labels.backup == "no" and .spec.mountOptions == ["noatime"]'
    done

    pv_patch "$claimed" '{"metadata": {"labels": {"team": "db"}}}'
    agent_stop
    config_class
    agent_start
    for pv in "$free" "$claimed" "$adopted"; do
        wait_unpatched "$PVS/$pv"
        equal "$(pv_get "$pv" '[.metadata.labels.backup, .spec.mountOptions, .spec.accessModes]')" '[null,null,["ReadWriteOnce"]]'
    done
    equal "$(pv_get "$claimed" .metadata.labels.team)" db
    equal "$(pv_list | jq -c '[.items[].metadata.uid]')" "$uids"
}

@test "an immutable field replaces a free PV once, and a claimed one only after its release" {
    free=$(pv_name a) claimed=$(pv_name b)
    disk_link a && disk_link b
    patches
    agent_start
    claim_bind "$claimed"
    wait_pv "$free"
    old=$(pv_uid "$free")

    pv_patches '{metadata: {labels: {fs: xfs}}, spec: {local: {fsType: xfs}}}'
    wait_new_pv "$free" "$old"
    new=$(pv_uid "$free")
    wait_object "$PVS/$claimed" '.metadata.labels.fs == "xfs"'
    equal "$(pv_get "$claimed" '[.metadata.uid, .metadata.deletionTimestamp, .spec.local.fsType]')" "[\"$PV_UID\",null,null]"
    claim_delete
    wait_new_pv "$claimed" "$PV_UID"
    equal "$(pv_list | jq -c '[.items[].spec.local.fsType]')" '["xfs","xfs"]'
    equal "$(pv_uid "$free")" "$new"

    patches
    wait_new_pv "$free" "$new"
    equal "$(pv_get "$free" .spec.local.fsType)" null
}

@test "no patch, and no removal of one, leads to a wipe" {
    pv=$(pv_name a) by_hand=$(pv_name b) free=$(pv_name c)
    disk=$(disk_link a)
    disk_link c
    pv_patches '{spec: {persistentVolumeReclaimPolicy: Retain}}'
    agent_start
    claim_bind "$pv"
    disk_fill "$disk"
    wait_pv "$free"

    patches
    wait_unpatched "$PVS/$pv"
    wait_object "$PVS/$free" '.spec.persistentVolumeReclaimPolicy == "Delete"'
    disk_link b
    wait_pv "$by_hand"
    pv_patch "$by_hand" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    claim_delete
    wait_state a Retained

    pv_patches '{metadata: {labels: {seen: "yes"}}, spec: {persistentVolumeReclaimPolicy: Delete}}'
    for name in "$pv" "$by_hand"; do
        wait_object "$PVS/$name" '.metadata.labels.seen and .spec.persistentVolumeReclaimPolicy == "Retain"'
    done
    agent_command release a --keep-data --claim "$NAMESPACE/heir"
    wait_object "$PVS/$pv" '.spec.claimRef.name == "heir"'
    for name in "$pv" "$by_hand"; do
        equal "$(pv_get "$name" '[.metadata.labels.seen, .spec.persistentVolumeReclaimPolicy]')" '["yes","Retain"]'
    done
    disk_has "$disk"
}

@test "a patch to Retain that came while the agent was down precedes the wipe" {
    disk=$(disk_link a)
    patches
    agent_start
    claim_bind "$(pv_name a)"
    wait_state a Claimed
    disk_fill "$disk"
    agent_stop
    claim_delete
    wait_pv "$(pv_name a)" Released

    pv_patches '{spec: {persistentVolumeReclaimPolicy: Retain}}'
    agent_start
    wait_state a Retained
    disk_has "$disk"
}

@test "a bad patch stops a start, spares a running agent, and holds up only the PV that it does not fit" {
    disk_link a
    pv_patches '{spec: {local: {path: /etc}}}'
    run "$LOCALVOL" run --config "$CONFIG" --state-dir "$WORK/unused" --listen-address '' --kubeconfig "$LOCALVOL_CLUSTER/agent.kubeconfig"
    equal "$status" 2
    contains "$output" "patches[0]: fails on a PersistentVolume: a patch may not change spec.local.path"

    patches
    agent_start
    wait_pv "$(pv_name a)"
    pv_patches '{spec: {volumeMode: Block}}'
    wait_log "may not change spec.volumeMode"

    patches PersistentVolume '*' json "[{op: test, path: /spec/local/path, value: $DISKS/c}]"
    wait_state a Available PatchFailed
    disk_link b && disk_link c
    wait_pv "$(pv_name c)"
    wait_json "any($(volume_filter b); .reason == \"PatchFailed\" and (.message | contains(\"patches[0] fails on\")))" agent_status
    pv_absent "$(pv_name b)"
    patches
    wait_pv "$(pv_name b)"
    wait_unpatched "$PVS/$(pv_name c)"
}

@test "patches come and go on the CSIDriver and on capacity objects" {
    disk_link a
    patches 'CSI*' '*' merge '{metadata: {labels: {team: db}}}'
    agent_start
    controller_start
    wait_object "$DRIVER" '.metadata.labels.team == "db"'
    wait_json '[.items[].metadata.labels.team] == ["db"]' capacity_list

    patches
    wait_object "$DRIVER" '.metadata.labels.team == null'
    wait_json '[.items[].metadata.labels.team] == [null]' capacity_list
}

@test "a patched StorageClass is replaced for an immutable field, and a dynamic PV is made with its patches" {
    CLASS=$ID-guest
    echo "$CLASSES/$CLASS" >>"$WORK/objects"
    pool_disk a 34M
    mapped() {
        config_write <<YAML
storageClassMap: {$ID-pool: {provisioning: Partition, deviceSelector: {paths: ['$DISKS/*'], deviceTypes: [loop], settleTime: 0s}}}
storageDriver: {type: Manual, manual: {storageClassMapping: [{infraStorageClassName: $ID-pool, guestStorageClassName: $CLASS}]}}
customizeComponents: {patches: [$1]}
YAML
    }
    mapped "{resourceType: StorageClass, resourceName: $CLASS, type: merge, patch: {reclaimPolicy: Retain, allowVolumeExpansion: false}},
        {resourceType: PersistentVolume, resourceName: 'pvc-*', type: merge, patch: {spec: {local: {fsType: xfs}, mountOptions: [noatime]}}}"
    controller_start
    wait_object "$CLASSES/$CLASS" '.reclaimPolicy == "Retain" and .allowVolumeExpansion == false'
    agent_start
    pv=$(provision data Filesystem 4Mi)
    equal "$(pv_get "$pv" '.spec | [.local.fsType, .mountOptions, .persistentVolumeReclaimPolicy]')" '["xfs",["noatime"],"Retain"]'
    uid=$(pv_uid "$pv")

    mapped ''
    wait_object "$CLASSES/$CLASS" '.reclaimPolicy == "Delete" and .allowVolumeExpansion'
    wait_unpatched "$PVS/$pv"
    equal "$(pv_get "$pv" '[.metadata.uid, (.spec | .local.fsType, .mountOptions, .persistentVolumeReclaimPolicy)]')" "[\"$uid\",\"xfs\",null,\"Retain\"]"
}
