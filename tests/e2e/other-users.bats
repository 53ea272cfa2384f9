#!/usr/bin/env bats
# Someone other than the claim's pod uses a volume, or a pod does so out of the agent's own view.
# shellcheck disable=SC2016,SC2034,SC2153,SC2154 # scripts for another shell; $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

# user_start NAME SCRIPT [LAUNCHER...]: a process that runs the script in $WORK and then sleeps. $user is its name in a message.
user_start() {
    process_start "$WORK/$1" env -C "$WORK" DISKS="$DISKS" disk="${disk:-}" pv="${pv:-}" "${@:3}" sh -ec "$2; exec sleep 600"
    local pid
    pid=$(process_id "$WORK/$1")
    wait_for grep -qx sleep "/proc/$pid/comm"
    user="process $pid (sleep)"
}

# wait_user VOLUME REASON TEXT: until its message has the text.
wait_user() {
    wait_status "any($(volume_filter "$1"); .reason == \"$2\" and (.message | contains(\"$3\")))"
}

@test "the host has a subdirectory of a released volume mounted elsewhere: its files stay" {
    tenant_tree
    mkdir "$DISKS/a/runtime"
    mount --mkdir --bind "$DISKS/a/runtime" "$WORK/containerd"
    echo image >"$WORK/containerd/layer"
    claim_delete
    wait_user a OtherWriter "$DISKS/a/runtime is mounted at $WORK/containerd"
    equal "$(<"$WORK/containerd/layer")" image
    tree_intact
    still_released
}

@test "the host has an overlay whose upper directory is in a released volume: its files stay" {
    tenant_tree
    mkdir "$DISKS/a/"{upper,work} "$WORK/lower"
    ln -s "$DISKS/a" "$WORK/runtime"
    mount --mkdir -t overlay -o "lowerdir=$WORK/lower,upperdir=$WORK/runtime/upper,workdir=$WORK/runtime/work" overlay "$WORK/merged"
    echo written >"$WORK/merged/file"
    claim_delete
    wait_user a OtherWriter "overlay that is mounted at $WORK/merged"
    equal "$(<"$DISKS/a/upper/file")" written
    still_released
}

@test "a process of the host has a file of a released volume open for writing: the file stays" {
    tenant_tree
    user_start logger 'exec 5>>"$DISKS/a/file"'
    claim_delete
    wait_user a OtherWriter "$user has $DISKS/a/file open"
    tree_intact
    still_released
}

@test "a process of the host has a released disk open for writing: no write" {
    tenant_block
    user_start database 'exec 5<>"$disk"'
    claim_delete
    wait_user a OtherWriter "$user has $disk open"
    disk_intact
    still_released
}

@test "a process of the host has a released disk open for writing: the cleaner command does not run" {
    cleaner_script <<<"touch '$WORK/ran'"
    tenant_block "blockCleanerCommand: [$WORK/cleaner]"
    user_start database 'exec 5<>"$disk"'
    claim_delete
    wait_user a OtherWriter "$user"
    [[ ! -e $WORK/ran ]]
}

@test "a process of the host opens a disk for writing during its wipe: the wipe ends" {
    wipe_under_way
    user_start database 'exec 5<>"$disk"'
    wait_user a OtherWriter "$user"
    sum=$(disk_sum "$disk")
    wipe_at_full_speed
    agent_round
    disk_intact
    disk_has "$disk"
}

@test "a blank disk that a process has open for writing is not offered, and one that it only reads is" {
    config_class "volumeMode: Block"
    disk_link written
    disk_link read
    user_start database 'exec 5<>"$DISKS/written" 6<"$DISKS/read"'
    agent_start
    wait_user written OpenForWriting "$user"
    wait_state read Available
    pv_absent "$(pv_name written)"
}

@test "the kubelet has a mount namespace of its own: the wipe waits for the pod's mount" {
    tenant_tree
    user_start kubelet 'mount --mkdir --bind "$DISKS/a" "kubelet/pods/0b5e/volumes/kubernetes.io~local-volume/$pv"' \
        unshare --mount --propagation slave
    claim_delete
    wait_user a MountedForPod "$user"
    tree_intact
    nsenter --target "$(process_id "$WORK/kubelet")" --mount umount "$WORK/kubelet/pods/0b5e/volumes/kubernetes.io~local-volume/$pv"
    wait_emptied
}

@test "only a container still has a released volume mounted: its files stay" {
    tenant_tree
    user_start container 'mount --mkdir -t tmpfs top top
        for d in usr bin lib lib64 proc; do [ ! -e /$d ] || mount --mkdir --rbind /$d top/$d; done
        mount --mkdir --bind "$DISKS/a" top/data; cd top; mkdir old; pivot_root . old; umount -l /old' unshare --mount
    claim_delete
    wait_user a OtherWriter "mounted at /data, in the mount namespace of $user"
    tree_intact
    still_released
}

@test "other mounts of a whole volume, and stale copies of them in a private namespace, do not delay its wipe" {
    tenant_tree
    mount --mkdir --bind "$DISKS/a" "$WORK/former"
    mount --mkdir --bind "$DISKS/a" "$WORK/second"
    user_start service : unshare --mount
    umount "$WORK/former"
    claim_delete
    wait_emptied
}

@test "an agent that may not examine processes wipes nothing, and says what it lacks" {
    tenant_tree
    agent_stop
    printf '#!/bin/sh\nexec setpriv --bounding-set -sys_ptrace "%s" "$@"\n' "$LOCALVOL" >"$WORK/limited"
    chmod +x "$WORK/limited"
    claim_delete
    LOCALVOL=$WORK/limited agent_start
    wait_status 'any(.volumes[]; .message // "" | contains("CAP_SYS_PTRACE"))'
    tree_intact
    still_released
}
