#!/usr/bin/env bats
# A filesystem that stops after an error, and a container without the node's devices, cost only what they must.

load ../lib/hazards

# ext4_break DEVICE
ext4_break() { disk_is_ours "$1" && echo test >"/sys/fs/ext4/${1#/dev/}/trigger_fs_error"; }

# Linux 6.15 and later leave it mounted read-write.
STOPPED='FilesystemFailed|ReadOnly'

@test "an ext4 that stops writing after an error is withdrawn, and its claim is told" {
    tenant_tree
    spare=$(disk_mount b)
    wait_pv "$(pv_name b)"
    mount -o remount,errors=remount-ro "$DISKS/a"
    mount -o remount,errors=remount-ro "$DISKS/b"
    ext4_break "$disk"
    ext4_break "$spare"
    not touch "$DISKS/a/new"

    agent_signal HUP
    wait_state a Claimed "$STOPPED"
    wait_event data ".type == \"Warning\" and (.reason | test(\"$STOPPED\"))"
    wait_state b 'Skipped|Waiting' "$STOPPED"
    pv_absent "$(pv_name b)"
}

@test "a filesystem that has shut down asks for a repair, and is recycled after one" {
    config_class
    disk=$(disk_mount a 300M xfs)
    disk_mount b
    tenant_arrives
    wait_pv "$(pv_name b)"
    echo tenant-secret >"$DISKS/a/file"
    sync "$DISKS/a/file"
    xfs_io -x -c shutdown "$DISKS/a"
    xfs_io -x -c shutdown "$DISKS/b"

    agent_signal HUP
    wait_state a 'Claimed|Missing' FilesystemFailed
    contains "$(volume_get a .remedy)" xfs_repair
    wait_event data '.type == "Warning" and .reason == "FilesystemFailed"'
    wait_state b 'Skipped|Waiting' FilesystemFailed
    agent_restart
    wait_state a 'Claimed|Missing' FilesystemFailed

    umount "$DISKS/a"
    mount "$disk" "$DISKS/a"
    wait_status "any($(volume_filter a); .state == \"Claimed\" and .reason == null)"
    tree_intact
    claim_delete
    wait_emptied
}

@test "in a container with a /dev of its own, mount points are recycled, and a device says what it lacks" {
    config_class
    mount --bind "$DISKS" "$DISKS"
    mount --make-shared "$DISKS"
    mkdir -p "$(agent_state_dir)"
    DISKS=$WORK/$AGENT disk_mount state
    disk_mount a
    disk_link b
    cat >"$WORK/contained" <<END
#!/usr/bin/env -S unshare --mount --propagation slave bash -e
mount --mkdir -t tmpfs none "$WORK/dev"
mknod -m 666 "$WORK/dev/null" c 1 3
mount --mkdir --rbind /dev/shm "$WORK/dev/shm"
mount --rbind "$WORK/dev" /dev
container=test exec "$LOCALVOL" "\$@"
END
    chmod +x "$WORK/contained"

    LOCALVOL=$WORK/contained tenant_arrives
    wait_ready
    wait_state b Skipped Unreadable
    contains "$(volume_get b .message)" "mount the node's /dev"
    echo tenant-secret >"$DISKS/a/file"
    claim_delete
    wait_emptied
}
