# shellcheck shell=bash
# For tests of dynamic provisioning. $CLASS is a dynamic StorageClass, and sizes are in MiB.

setup() { work_begin && namespace_create && node_create "$NODE" && class_create_dynamic "$CLASS" "allowVolumeExpansion: true"; }

# pool_disk NAME SIZE [LOSETUP OPTION...]: a disk that config_partition selects. Prints the device.
pool_disk() { disk_link "$@"; }

# config_partition [CLASS LINE...]: $CLASS carves the disks that are linked in $DISKS.
config_partition() {
    printf '%s\n' "storageClassMap:" "  $CLASS:" "    provisioning: Partition" \
        "    deviceSelector: {paths: ['$DISKS/*'], deviceTypes: [loop], settleTime: 0s}" "${@/#/    }" | config_write
}

# config_directory [CLASS LINE...]: $CLASS makes directories in $DISKS/pool.
config_directory() {
    printf '%s\n' "storageClassMap:" "  $CLASS:" "    provisioning: Directory" "    hostDir: $DISKS/pool" "${@/#/    }" | config_write
}

# request NAME MODE SIZE [MORE SPEC]: a claim as the scheduler and the controller leave it for $NODE.
request() {
    api POST "/api/v1/namespaces/$NAMESPACE/persistentvolumeclaims" "
metadata: {name: $1, labels: {localvol.io/node: $NODE}, annotations: {volume.kubernetes.io/selected-node: $NODE}}
spec: {storageClassName: $CLASS, volumeMode: $2, accessModes: [${ACCESS:-ReadWriteOnce}], resources: {requests: {storage: $3}}, ${4:-}}" >/dev/null
}

# provision NAME MODE SIZE: also waits until it is bound, and prints its PV's name.
provision() { request "$@" && claim_volume "$1"; }

wait_handed_back() { wait_object "$(claim_path "$1")" '.metadata.annotations["volume.kubernetes.io/selected-node"] == null'; }

pv_path() { pv_get "$1" .spec.local.path; }

# wait_free SIZE: until that much can be claimed in all the agent's pools.
wait_free() { wait_status "[.volumes[] | select(.pool and .state == \"Available\") | .pool.freeBytes] | add == $(($1 << 20))"; }

# extents DISK: "START+SIZE" of each partition in its table, in order.
extents() {
    sfdisk -J "$1" | jq -r '.partitiontable | (1048576 / .sectorsize) as $mib |
        [.partitions // [] | sort_by(.start)[] | "\(.start / $mib)+\(.size / $mib)"] | join(" ")'
}

# claim_resize NAME SIZE
claim_resize() { api PATCH "$(claim_path "$1")" "{\"spec\": {\"resources\": {\"requests\": {\"storage\": \"$2\"}}}}" >/dev/null; }

# wait_grown NAME QUANTITY: until the claim and its PV both have that capacity, and nothing is left of the growth.
wait_grown() {
    wait_object "$(claim_path "$1")" ".status | .capacity.storage == \"$2\" and (.conditions // []) == []" &&
        wait_object "$PVS/$(claim_volume "$1")" ".spec.capacity.storage == \"$2\""
}
