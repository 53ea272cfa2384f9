#!/usr/bin/env bats
# The harness itself: a check that cannot fail would make every other test worthless.

load ../lib/e2e

@test "the data checks tell a written disk from a blank one, to the last byte" {
    disk=$(disk_link a)
    disk_is_zero "$disk"
    not disk_has "$disk"
    printf x | dd of="$disk" bs=1 seek=$((16 * 1024 * 1024 - 1)) conv=fsync status=none
    not disk_is_zero "$disk"
    disk_fill "$disk"
    disk_has "$disk"

    disk_mount b
    tree_is_empty "$DISKS/b"
    touch "$DISKS/b/lost+found/.hidden"
    not tree_is_empty "$DISKS/b"
}

@test "not is not satisfied by a command that does not exist" {
    not false
    run not true
    equal "$status" 1
    run not "$WORK/absent"
    equal "$status" 1
    contains "$output" "could not run"
}

@test "no port and no loop device is handed out twice" {
    port=$(free_port) device=$(disk_unused_name)
    not reserve "port-$port"
    not reserve "${device#/dev/}"
    reserve "$ID"
}

@test "umount outlasts a moment's use" {
    disk_mount a
    process_start "$WORK/user" env -C "$DISKS/a" sh -c "touch '$WORK/inside' && exec sleep 1"
    wait_for test -e "$WORK/inside"
    umount "$DISKS/a"
    not mountpoint -q "$DISKS/a"
}

@test "an Event about another test's claim of the same name does not count" {
    NAMESPACE=$ID-other namespace_create
    for where in "$ID-other" "$NAMESPACE"; do
        api POST "/api/v1/namespaces/$where/events" "
metadata: {name: e}
involvedObject: {kind: PersistentVolumeClaim, namespace: $where, name: data}"
    done
    equal "$(events_about data | jq -c '[.items[].metadata.namespace]')" "[\"$NAMESPACE\"]"
}

@test "cleaning up leaves no process, mount or loop device" {
    disk=$(disk_mount "a b")
    pin=$(disk_attach "$disk")
    process_start "$WORK/sleeper" sleep 600
    pid=$(process_id "$WORK/sleeper")

    work_end
    [[ ! -e $disk && ! -e $pin && ! -e /proc/$pid && ! -e $WORK ]]
}

@test "the control plane binds, schedules and releases without the agent" {
    pv=$(pv_name a)
    pv_create_upstream a Block Retain
    claim_bind "$pv"
    pod_create app data Block
    equal "$(pod_node app)" "$NODE"
    pod_delete app
    claim_delete
    wait_pv "$pv" Released
    WAIT=0 not wait_pv "$pv" Available
}

@test "the agent's account may do no more than it needs" {
    can() { "$KUBEBUILDER_ASSETS/kubectl" --kubeconfig "$LOCALVOL_CLUSTER/agent.kubeconfig" --cache-dir "$WORK/cache" auth can-i "$@"; }
    can delete persistentvolumes
    not can update persistentvolumes
    can list persistentvolumeclaims # for dynamic classes
    not can create persistentvolumeclaims
    not can delete persistentvolumeclaims
    not can get secrets -n localvol
}
