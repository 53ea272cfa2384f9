#!/usr/bin/env bats
# Each way of wiping, judged by reading the storage.

load ../lib/e2e

# tenant SIZE CLASS LINE...: a Block volume, claimed and written all over.
tenant() {
    config_class "volumeMode: Block" "${@:2}"
    disk=$(disk_link a "$1")
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    disk_fill "$disk"
}

recycle() { claim_delete && wait_new_pv "$pv" "$PV_UID"; }
has_signature() { blkid -p "$disk"; }
sectors_written() { awk '{print $7}' "/sys/block/${disk#/dev/}/stat"; }

# cleaner_write: standard input is the body of the script $WORK/cleaner.
cleaner_write() { { echo '#!/bin/sh -e' && cat; } >"$WORK/cleaner" && chmod +x "$WORK/cleaner"; }

@test "Zero with a full read-back" {
    tenant 16M "wipe: Zero" "verify: Full"
    recycle
    disk_is_zero "$disk"
}

@test "Discard gives the space back" {
    tenant 64M "wipe: Discard"
    recycle
    disk_is_zero "$disk"
    (($(stat -c '%b * %B' "$(disk_image "$disk")") < 32 * 1024 * 1024))
}

@test "Discard falls back to Zero where the disk cannot discard" {
    tenant 64M "wipe: Discard"
    disk_without_discard "$disk"
    recycle
    disk_is_zero "$disk"
}

@test "Quick removes the signatures and leaves the data" {
    tenant 64M "wipe: Quick"
    mkfs.ext4 -q -E nodiscard "$disk"
    has_signature
    recycle
    not has_signature
    disk_has "$disk"
}

@test "Shred writes its passes and ends in zeros" {
    tenant 16M "wipe: Shred" "shredPasses: 2"
    before=$(sectors_written)
    recycle
    disk_is_zero "$disk"
    (($(sectors_written) - before >= 2 * 16 * 2048))
}

@test "Format falls back to Zero on a disk that is not NVMe" {
    tenant 16M "wipe: Format"
    recycle
    disk_is_zero "$disk"
}

@test "upstream's four scripts work without being there" {
    scripts=(quick_reset blkdiscard dd_zero shred)
    for script in "${scripts[@]}"; do
        class_create "$CLASS-${script/_/-}"
        mkdir "$DISKS/$script"
        DISKS=$DISKS/$script disk_link a
        classes+="$CLASS-${script/_/-}: {hostDir: $DISKS/$script, volumeMode: Block, blockCleanerCommand: [/scripts/$script.sh, 2]},"
    done
    config_write <<<"storageClassMap: {$classes}"
    agent_start
    for script in "${scripts[@]}"; do
        pv=$(CLASS=$CLASS-${script/_/-} pv_name a)
        CLASS=$CLASS-${script/_/-} claim_bind "$pv"
        disk_fill "$DISKS/$script/a"
        recycle
        disk_is_zero "$DISKS/$script/a"
    done
}

@test "a cleaner command gets the device and its arguments as written, and its output is logged" {
    cleaner_write <<SH
printf '%s\n' "\$(realpath "\$LOCAL_PV_BLKDEVICE")" "\$@" >"$WORK/called"
echo "to standard output"
echo "to standard error" >&2
blkdiscard -z "\$LOCAL_PV_BLKDEVICE"
SH
    tenant 16M "blockCleanerCommand: [$WORK/cleaner, 'two words', '\$HOME; *', 2]"
    recycle
    disk_is_zero "$disk"
    equal "$(<"$WORK/called")" "$(printf '%s\n' "$disk" "two words" "\$HOME; *" 2)"
    wait_log "to standard output"
    wait_log "to standard error"
}

@test "a tree is emptied of every kind of entry, and its root is as first offered" {
    config_class
    disk_mount a
    chown 12:34 "$DISKS/a"
    chmod 2770 "$DISKS/a"
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    (
        cd "$DISKS/a"
        mkdir -p closed/inner
        touch immutable append $'new\nline' closed/inner/file lost+found/file
        chattr +i immutable
        chattr +a append
        mkfifo fifo
        perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; bind S, pack_sockaddr_un "socket" or die'
        chmod 0 closed
        chown 56:78 .
        chmod 777 .
        setfattr -n user.note -v tenant-secret .
    )
    recycle
    tree_is_empty "$DISKS/a"
    equal "$(stat -c '%u:%g %a' "$DISKS/a")" "12:34 2770"
    equal "$(getfattr -d "$DISKS/a")" ""
}

@test "SIGTERM ends a wipe without finishing it, and the next start does" {
    # At this rate the wipe would take far longer than the test waits for the agent to end.
    tenant 256M "wipeRateLimit: 1Mi"
    disk_without_discard "$disk"
    claim_delete
    wait_state a Wiping
    agent_stop
    disk_has "$disk"
    equal "$(pv_get "$pv" '[.metadata.uid, .status.phase]')" "[\"$PV_UID\",\"Released\"]"

    config_class "volumeMode: Block"
    agent_start
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}

@test "SIGTERM ends a cleaner command too" {
    cleaner_write <<SH
echo \$\$ >"$WORK/started"
exec sleep 300
SH
    tenant 16M "blockCleanerCommand: [$WORK/cleaner]"
    claim_delete
    wait_for test -s "$WORK/started"
    echo "$(<"$WORK/started") $(process_start_time "$(<"$WORK/started")")" >"$WORK/cleaner.pid"
    process_alive "$WORK/cleaner"

    agent_stop
    wait_for process_ended "$WORK/cleaner"
    equal "$(pv_get "$pv" .status.phase)" Released
}
