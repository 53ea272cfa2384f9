#!/usr/bin/env bats
# What a PV says.

load ../lib/e2e

# Starts the agent with the entry a, and waits for its PV.
offer() {
    [[ -e $DISKS/a ]] || disk_link a
    pv=$(pv_name a)
    agent_start
    wait_pv "$pv"
}

field() { equal "$(pv_get "$pv" "$1")" "$2"; }

TERMS='[.spec.nodeAffinity.required.nodeSelectorTerms[] | [.matchExpressions[] | "\(.key) \(.operator) \(.values | join(","))"] | sort]'
PROVISIONER='.metadata.annotations["pv.kubernetes.io/provisioned-by"]'

@test "the name is upstream's: FNV-1a of entry, node and class" {
    # The published test vector for "foobar".
    NODE=ob CLASS=ar
    node_create
    class_create
    config_class
    disk_link fo
    agent_start
    wait_pv local-pv-bf9cf968
    equal "$(pv_name fo)" local-pv-bf9cf968
}

@test "the defaults" {
    config_class
    offer
    field .spec.storageClassName "$CLASS"
    field '[.spec.volumeMode, .spec.accessModes, .spec.persistentVolumeReclaimPolicy]' '["Filesystem",["ReadWriteOnce"],"Delete"]'
    field .spec.local "{\"path\":\"$DISKS/a\"}"
    field "$TERMS" "[[\"kubernetes.io/hostname In host-$NODE\"]]"
    field '.metadata.labels["localvol.io/node"]' "$NODE"
    field '.metadata.annotations["localvol.io/identity"] | length > 0' true
    field "$PROVISIONER" "local-volume-provisioner-$NODE-$(node_get .metadata.uid)"
    field '.metadata.ownerReferences' null
    field '(.metadata.finalizers // []) - ["kubernetes.io/pv-protection"]' '[]'
}

@test "Block never carries fsType, and accessMode is the class's" {
    config_class "volumeMode: Block" "fsType: xfs" "accessMode: ReadOnlyMany"
    offer
    field '[.spec.volumeMode, .spec.local.fsType, .spec.accessModes]' '["Block",null,["ReadOnlyMany"]]'
}

@test "capacity is rounded down to GiB from 10 GiB, to MiB from 10 MiB, else exact" {
    config_class
    mib=$((1024 * 1024))
    disk_link small $((9 * mib + 512))
    disk_link medium $((10239 * mib + 512))
    disk_link large $((11 * 1024 * mib - 512))
    mount --mkdir -t tmpfs -o size=$((20 * mib + 4096)) volume "$DISKS/mount"
    agent_start
    for pair in small=$((9 * mib + 512)) medium=10239Mi large=10Gi mount=20Mi; do
        pv=$(pv_name "${pair%=*}")
        wait_pv "$pv"
        field .spec.capacity.storage "${pair#*=}"
    done
}

@test "labels come from the class, the Node and labelsForPV, which wins over the Node" {
    node_patch '{"metadata": {"labels": {"rack": "r7", "zone": "node", "private": "x"}}}'
    config_class "labels: {tier: gold}" -- "nodeLabelsForPV: [rack, zone, absent]" "labelsForPV: {zone: fixed, version: 2}"
    offer
    field '.metadata.labels | [.tier, .rack, .zone, .version, .private, .absent]' '["gold","r7","fixed","2",null,null]'
}

@test "selector terms follow this node's" {
    config_class "selector: [{matchExpressions: [{key: rack, operator: In, values: [r1, r2]}]}]"
    offer
    field "$TERMS" "[[\"kubernetes.io/hostname In host-$NODE\"],[\"rack In r1,r2\"]]"
}

@test "topologyKeys make the affinity, and there is no PV while a label is missing" {
    node_patch '{"metadata": {"labels": {"rack": "r7"}}}'
    config_class -- "topologyKeys: [rack, example.com/slot]"
    disk_link a
    pv=$(pv_name a)
    agent_start
    wait_status '(.problems + [.volumes[].message // ""]) | any(contains("example.com/slot"))'
    pv_absent "$pv"

    node_patch "{\"metadata\": {\"labels\": {\"example.com/slot\": \"$ID\"}}}"
    wait_pv "$pv"
    field "$TERMS" "[[\"example.com/slot In $ID\",\"rack In r7\"]]"
}

@test "setPVOwnerRef makes the Node the owner" {
    config_class -- "setPVOwnerRef: true"
    offer
    field '.metadata.ownerReferences[] | "\(.apiVersion) \(.kind) \(.name) \(.uid)"' \
        "v1 Node $NODE $(node_get .metadata.uid)"
}

@test "useAlphaAPI writes the annotation as well as the field" {
    config_class -- "useAlphaAPI: true"
    offer
    field "$TERMS" "[[\"kubernetes.io/hostname In host-$NODE\"]]"
    field '(.metadata.annotations["volume.alpha.kubernetes.io/node-affinity"] | fromjson |
        .requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms) == .spec.nodeAffinity.required.nodeSelectorTerms' true
}

@test "useNodeNameOnly leaves the UID out of the provisioner's name" {
    config_class -- "useNodeNameOnly: yes"
    offer
    field "$PROVISIONER" "local-volume-provisioner-$NODE"
}

@test "mount options and reclaim policy are the StorageClass's" {
    CLASS=$CLASS-options
    class_create "$CLASS" "reclaimPolicy: Retain" "mountOptions: [noatime, nodev]"
    config_class
    offer
    field '[.spec.persistentVolumeReclaimPolicy, .spec.mountOptions]' '["Retain",["noatime","nodev"]]'
}
