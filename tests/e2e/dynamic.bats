#!/usr/bin/env bats
# Dynamic provisioning on one node.

load ../lib/e2e
load ../lib/dynamic

@test "Partition: the claim decides the PV, which reads as zeros, and its space returns once it is wiped" {
    disk=$(pool_disk a 34M)
    disk_poke "$disk" leftover
    config_partition "fsType: ext4"
    agent_start
    wait_free 32

    block=$(provision block Block 2500Ki)
    files=$(provision files Filesystem 8Mi)
    uid=$(object_get "$(claim_path block)" .metadata.uid)
    equal "$block" "pvc-$uid"
    facts='[.spec | .volumeMode, .local.fsType, .capacity.storage, .storageClassName, .persistentVolumeReclaimPolicy]'
    equal "$(pv_get "$block" "$facts")" "[\"Block\",null,\"3Mi\",\"$CLASS\",\"Delete\"]"
    equal "$(pv_get "$files" "$facts")" "[\"Filesystem\",\"ext4\",\"8Mi\",\"$CLASS\",\"Delete\"]"
    equal "$(pv_get "$block" '.spec.claimRef.uid + " " + .metadata.annotations["pv.kubernetes.io/provisioned-by"]')" "$uid localvol.io"
    equal "$(extents "$disk")" "1+3 4+8"
    disk_is_zero "$(pv_path "$block")"
    disk_is_zero "$(pv_path "$files")"
    (($(stat -c %b "$(disk_image "$disk")") / 2048 <= 22)) # they were zeroed by unmapping
    wait_state "$block" Claimed
    wait_status '.classes[0] | [.volumes, .capacityBytes / 1048576, .availableBytes / 1048576] == [2, 32, 21]'

    # Its neighbour stays mounted while it goes, and while another takes its place.
    mkfs.ext4 -q "$(pv_path "$files")"
    mkdir "$WORK/mnt"
    mount "$(pv_path "$files")" "$WORK/mnt"
    echo kept >"$WORK/mnt/file"
    link=$(pv_path "$block")
    disk_fill "$link"
    claim_delete block
    wait_free 24
    wait_for pv_absent "$block"
    wait_for not test -L "$link"
    not disk_has "$disk"
    provision again Block 3Mi
    equal "$(extents "$disk")" "1+3 4+8"
    equal "$(<"$WORK/mnt/file")" kept

    # Released is not unused.
    mount -o remount,ro "$WORK/mnt"
    claim_delete files
    wait_state "$files" Waiting Mounted
    equal "$(<"$WORK/mnt/file")" kept
    umount "$WORK/mnt"
    wait_free 29
    wait_json "[.volumes[] | select(.class) | [.state, .pool.freeBytes]] | sort == [[\"Available\", $((29 << 20))], [\"Claimed\", null]]" \
        agent_command scan --json --config "$CONFIG" --node-name "$NODE"
}

@test "Directory: volumes never add up to more than the filesystem, and go with their files" {
    disk_mount pool 64M
    config_directory
    agent_start
    wait_state pool Waiting QuotasOff
    [[ $(volume_get pool .remedy) == *prjquota*"quota: false"* ]]
    tree_is_empty "$DISKS/pool"
    request early Filesystem 1Mi
    wait_handed_back early
    wait_event early '.message | test("project quotas are not enforced.*prjquota")'

    config_directory "quota: false"
    wait_state pool Available
    total=$(volume_get pool '.pool.totalBytes / 1048576')
    pv=$(provision data Filesystem 30Mi)
    path=$(pv_path "$pv")
    equal "$path" "$DISKS/pool/${pv#pvc-}/data"
    equal "$(pv_get "$pv" '[.spec.capacity.storage, .spec.local.fsType]') $(stat -c %a "$path" "${path%/*}" | xargs)" '["30Mi",null] 777 700'
    request second Filesystem 30Mi
    wait_handed_back second

    mkdir -p "$path/a/b" "$path/lost+found" "$WORK/kubelet/pods/1/volumes/kubernetes.io~local-volume/$pv"
    echo tenant-secret >"$path/a/b/file"
    mount --bind "$path" "$WORK/kubelet/pods/1/volumes/kubernetes.io~local-volume/$pv"
    claim_delete
    wait_state "$pv" Waiting MountedForPod
    [[ -s $path/a/b/file ]]
    umount "$WORK/kubelet/pods/1/volumes/kubernetes.io~local-volume/$pv"
    wait_free "$total"
    equal "$(cd "$DISKS/pool" && echo .[!.]* *)" ".[!.]* localvol-pool lost+found"
}

@test "the agent itself refuses a claim that can never work, and leaves it where it is" {
    disk_mount pool
    config_directory "quota: false"
    agent_start
    request block Block 1Mi
    ACCESS=ReadWriteMany request shared Filesystem 1Mi
    request clone Filesystem 1Mi "dataSource: {kind: PersistentVolumeClaim, name: block}"
    request picky Filesystem 1Mi "selector: {matchLabels: {tier: gold}}"
    object_create "$CLASSES" "$CLASS-now" "{metadata: {name: $CLASS-now}, provisioner: localvol.io, parameters: {infraStorageClassName: $CLASS}}"
    CLASS=$CLASS-now request hasty Filesystem 1Mi

    for claim in block:Block shared:accessModes clone:dataSource picky:selector hasty:WaitForFirstConsumer; do
        wait_event "${claim%:*}" ".source.host == \"$NODE\" and (.message | test(\"${claim#*:}\"))"
        equal "$(object_get "$(claim_path "${claim%:*}")" '.metadata.annotations["volume.kubernetes.io/selected-node"]')" "$NODE"
    done

    # A StorageClass of another name can draw on the class, and a size may have a fraction of a byte.
    class_create_dynamic "$CLASS-alias" "parameters: {infraStorageClassName: $CLASS}" "reclaimPolicy: Retain"
    access=ReadWriteOncePod
    kubernetes_from 27 || access=ReadWriteOnce
    pv=$(CLASS=$CLASS-alias ACCESS=$access provision fine Filesystem 1.1Mi)
    equal "$(pv_get "$pv" '[.spec | .storageClassName, .accessModes[], .persistentVolumeReclaimPolicy, .capacity.storage] | join(" ")')" \
        "$CLASS-alias $access Retain 2Mi"
    equal "$(pv_count)" 1
}

@test "the agent needs rights on claims only while a class is dynamic" {
    rbac=/apis/rbac.authorization.k8s.io/v1
    api POST "/api/v1/namespaces/$NAMESPACE/serviceaccounts" "metadata: {name: static}" >/dev/null
    object_create "$rbac/clusterroles" "$ID" "$(object_get "$rbac/clusterroles/localvol" \
        "{metadata: {name: \"$ID\"}, rules: [.rules[] | select(.resources != [\"persistentvolumeclaims\"])]}")"
    object_create "$rbac/clusterrolebindings" "$ID" "
metadata: {name: $ID}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ID}
subjects: [{kind: ServiceAccount, name: static, namespace: $NAMESPACE}]"
    kubeconfig_print "$(account_token "$NAMESPACE" static)" >"$WORK/static.kubeconfig"

    config_class
    AGENT_KUBECONFIG=$WORK/static.kubeconfig agent_start
    wait_ready
    not grep -q persistentvolumeclaims "$WORK/$AGENT/agent.log"
    config_partition
    wait_status 'any(.warnings[]; test("cannot follow claims.*persistentvolumeclaims"))'
    config_class
    wait_status '.ready and all(.warnings[]; test("claims") | not)'
}

@test "a claim whose volume cannot get its PV is told why, and keeps the volume" {
    disk=$(pool_disk a 8M)
    config_partition
    config_write <<<"$(<"$CONFIG")
customizeComponents:
  patches:
    - resourceType: PersistentVolume
      resourceName: '*'
      type: merge
      patch: {metadata: {ownerReferences: [{apiVersion: v1, kind: Event, name: e, uid: u}]}}"
    agent_start
    request data Block 3Mi
    wait_warning data ProvisioningDelayed "disallowed from being an owner"
    equal "$(object_get "$(claim_path data)" '.metadata.annotations["volume.kubernetes.io/selected-node"]')" "$NODE"
    equal "$(extents "$disk")" 1+3

    config_partition
    claim_volume data
    equal "$(extents "$disk")" 1+3
}
