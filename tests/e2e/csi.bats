# The CSI node service, with real mounts and a real gRPC client. tests/guest has it under a kubelet, on real thin volumes.

load ../lib/e2e
load ../lib/drives
load ../lib/csi

setup_file() { grpcurl_find; }
setup() { csi_setup; }
teardown() { csi_teardown; }

# stand_in PROGRAM SCRIPT: for a service that is started after this.
stand_in() {
    mkdir -p "$WORK/bin"
    printf '#!/bin/sh\n%s\n' "$2" >"$WORK/bin/$1"
    chmod +x "$WORK/bin/$1"
    PATH=$WORK/bin:$PATH
}

@test "one socket serves the kubelet's registration and CSI, and only root may use it" {
    csi_start
    equal "$(stat -c %a "$SOCKET")" 600
    equal "$(call Registration/GetInfo | jq -c .)" '{"type":"CSIPlugin","name":"localvol.io","supportedVersions":["1.0.0"]}'
    call Registration/NotifyRegistrationStatus '{"error": "no such Node"}'
    contains "$(<"$WORK/csi.log")" "did not register localvol.io: no such Node"
    equal "$(call Identity/GetPluginInfo | jq -r '"\(.name) \(.vendorVersion)"')" "localvol.io $("$LOCALVOL" --version | cut -d ' ' -f 2)"
    equal "$(call Identity/GetPluginCapabilities | jq -c .capabilities)" '[{"volumeExpansion":{"type":"ONLINE"}}]'
    equal "$(call Node/NodeGetInfo | jq -r .nodeId)" "$NODE"
    equal "$(call Node/NodeGetCapabilities | jq -r '.capabilities[].rpc.type' | xargs)" \
        "STAGE_UNSTAGE_VOLUME GET_VOLUME_STATS EXPAND_VOLUME VOLUME_CONDITION SINGLE_NODE_MULTI_WRITER"
    refused Unimplemented "does not serve" call Controller/CreateVolume
    # As kubelets before 1.26 call it.
    "$GRPCURL" -plaintext -authority "$SOCKET" -import-path "$ROOT" -proto tests/lib/csi.proto "unix://$SOCKET" csi.v1.Identity/Probe
}

@test "it keeps its socket in place, replaces only a dead one, and removes it at the end" {
    csi_start
    contains "$(not "$LOCALVOL" csi --kubelet-dir "$KUBELET" 2>&1)" "another process serves"
    rm "$SOCKET"
    wait_for call Identity/Probe
    process_stop "$WORK/csi" KILL
    csi_start
    process_stop "$WORK/csi"
    equal "$EXIT_STATUS" 0
    [[ ! -e $SOCKET ]]

    echo mine >"$WORK/file"
    contains "$(not "$LOCALVOL" csi --endpoint "$WORK/file" 2>&1)" "is not a socket"
    contains "$(not "$LOCALVOL" csi --endpoint tcp://127.0.0.1:1 2>&1)" "takes the path of a socket"
    contains "$(not "$LOCALVOL" csi --kubelet-dir "$WORK" 2>&1)" "correct --kubelet-dir"
    SOCKET=$WORK/other.sock
    csi_start --endpoint "unix://$SOCKET"
}

@test "a filesystem goes through its life, with each call repeated and the service killed in between" {
    csi_start
    volume_create ext4
    export OPTIONS='"noatime,nosuid", "commit=17"'
    refused FailedPrecondition "not staged" publish
    stage
    stage
    equal "$(mounted "$STAGING")" ext4
    publish
    publish
    equal "$(mounted "$TARGET" VFS-OPTIONS)" rw,nosuid,noatime
    contains "$(mounted "$TARGET" FS-OPTIONS)" commit=17
    head -c 4M /dev/urandom >"$TARGET/data"
    sync -f "$TARGET"
    equal "$(stats | jq -r '.usage[] | .unit, .total, .used, .available' | xargs)" \
        "BYTES $(df -B1 --output=size,used,avail "$TARGET" | sed 1d | xargs) INODES $(df --output=itotal,iused,iavail "$TARGET" | sed 1d | xargs)"
    equal "$(trouble)" ""

    OPTIONS='' refused AlreadyExists "other options" stage
    TYPE=xfs refused AlreadyExists "another type" stage
    TYPE=block refused AlreadyExists "another type" stage
    refused AlreadyExists "other options" publish true
    TYPE=block refused AlreadyExists "another mode" publish

    process_stop "$WORK/csi" KILL
    csi_start
    TARGET=$KUBELET/pods/reader publish true
    cmp "$TARGET/data" "$KUBELET/pods/reader/data"
    contains "$(not touch "$KUBELET/pods/reader/new" 2>&1)" "Read-only file system"
    TARGET=$KUBELET/pods/reader unpublish

    volume_unlink
    contains "$(trouble)" "link to the volume is gone"
    refused NotFound "the agent may be starting" publish
    for _ in 1 2; do
        unpublish
        unstage
    done
    equal "$(ls "$KUBELET/pods")$(ls "$STAGING")" ""
    refused NotFound "not mounted" stats
}

@test "an XFS copy mounts beside its origin and fills its device, unless it is read-only, and grows under a pod" {
    csi_start
    volume_create xfs
    origin=$DISK origin_path=$STAGING
    stage
    echo hello >"$STAGING/file"
    volume_create xfs
    fsfreeze --freeze "$origin_path"
    dd if="$(disk_image "$origin")" of="$DISK" bs=1M conv=fsync status=none
    fsfreeze --unfreeze "$origin_path"
    disk_grow "$DISK" 640M

    ACCESS=SINGLE_NODE_READER_ONLY stage
    publish
    contains "$(mounted "$TARGET" VFS-OPTIONS)" ro,
    refused FailedPrecondition "is read-only" expand_to $((640 << 20))
    (($(size_of "$STAGING") <= 320))
    unpublish
    unstage

    stage
    (($(size_of "$STAGING") > 540))
    publish true
    equal "$(<"$TARGET/file")" hello
    refused OutOfRange "has $((640 << 20)) bytes" expand_to $((960 << 20))
    disk_grow "$DISK" 960M
    for _ in 1 2; do
        equal "$(expand_to $((960 << 20)) | jq -r .capacityBytes)" $((960 << 20))
    done
    (($(size_of "$TARGET") > 860))
}

# Growing a mounted ext4 takes CAP_SYS_RESOURCE, which many containers lack.
@test "resize2fs runs on a mounted ext3 or ext4 at each staging and expansion, unless that is read-only" {
    stand_in resize2fs "findmnt -fno SOURCE,FSTYPE \"\$@\" >>$WORK/grown"
    csi_start
    for type in ext3 ext4; do
        volume_create "$type"
        : >"$WORK/grown"
        OPTIONS='"ro"' stage
        unstage
        equal "$(<"$WORK/grown")" ""
        stage
        stage
        publish
        expand_to $((32 << 20))
        equal "$(uniq -c "$WORK/grown" | xargs)" "3 /dev/$DM $type"
    done
}

@test "a block device is published as a node, which can be unpublished even after the device has gone" {
    csi_start
    volume_create block
    for _ in 1 2; do
        stage
        publish
    done
    equal "$(mounted "$STAGING")$(stat -c %t:%T "$TARGET")" "$(stat -c %t:%T "$DISK")"
    disk_poke "$TARGET"
    disk_has "$DISK"
    refused AlreadyExists "other options" publish true
    disk_grow "$DISK" 48M
    equal "$(expand_to $((40 << 20)) | jq -r .capacityBytes)" $((48 << 20))
    equal "$(stats | jq -c '[.usage[].total, .volumeCondition.abnormal]')" "[\"$((48 << 20))\",false]"
    unpublish
    [[ ! -e $TARGET ]]

    publish true
    contains "$(mounted "$TARGET" VFS-OPTIONS)" ro,
    rm "$MACHINE/dev/$DM" "$MACHINE"/sys/dev/block/*
    unpublish
    unstage
    [[ ! -e $TARGET ]]
}

@test "a volume for one pod is published only once at a time" {
    csi_start
    export ACCESS=SINGLE_NODE_SINGLE_WRITER
    for type in ext4 block; do
        volume_create "$type"
        stage
        publish
        publish
        TARGET=$TARGET-next refused FailedPrecondition "one pod at a time" publish
        unpublish
        TARGET=$TARGET-next publish
    done
}

@test "it never formats, and leaves no mount behind when staging fails" {
    stand_in resize2fs 'echo "no room" >&2; exit 1'
    csi_start
    volume_create block
    TYPE='' refused Internal "as ext4: a mount option is wrong, or it has no such filesystem" stage
    disk_is_zero "$DISK"

    volume_create ext4
    TYPE=btrfs refused InvalidArgument "ext4, ext3 or xfs" stage
    OPTIONS='"noatime,bind"' refused InvalidArgument "option bind" stage
    refused Internal "resize2fs failed: no room" stage
    equal "$(mounted "$STAGING")" ""
}

@test "the link must lead to the very volume, or to localvol's finished encryption on it" {
    csi_start
    volume_create block
    other=$DM
    volume_create block
    thin=$DM
    for handle in "$VOLUME" "n:../$VOLUME" "n:${VOLUME^^}x"; do
        HANDLE=$handle refused NotFound "no volume of localvol's" publish
    done
    HANDLE='' refused InvalidArgument "names no volume" publish

    key=$(</proc/sys/kernel/random/uuid)
    uuid=CRYPT-LUKS2-${key//-/}-localvol-$key
    mapped_plug "$(disk_create)" "g-localvol--${VOLUME//-/--}" mpath-1
    wrong=(null "$other" "$DM")
    mapped_plug "$(disk_create)" "localvol-$key" "$uuid" "$other"
    wrong+=("$DM")
    mapped_plug "$(disk_create)" "localvol-new-$key" "$uuid" "$thin"
    wrong+=("$DM")
    mapped_plug "$(disk_create)" theirs "CRYPT-LUKS2-${key//-/}-theirs" "$thin"
    wrong+=("$DM")
    for device in "${wrong[@]}"; do
        volume_link "$device"
        refused FailedPrecondition "other than its volume" publish
    done
    [[ ! -e $TARGET ]]

    mapped_plug "$(disk_create)" "localvol-$key" "$uuid" "$thin"
    volume_link "$DM"
    publish
    equal "$(stat -c %t:%T "$TARGET")" "$(stat -c %t:%T "$MACHINE/dev/$DM")"
    volume_link "$thin"
    contains "$(trouble)" "leads elsewhere"
    unpublish
    [[ ! -e $TARGET ]]
}

@test "it mounts only below the kubelet's directory and over nothing, and undoes only its own work" {
    csi_start
    volume_create ext4
    stage
    publish
    theirs=$TARGET
    volume_create ext4
    mkdir "$WORK/outside"
    ln -s "$WORK/outside" "$KUBELET/link"
    STAGING=$WORK/outside refused InvalidArgument "is not below" stage
    STAGING=$KUBELET/link refused InvalidArgument "has a link" stage
    STAGING=$KUBELET/pods refused FailedPrecondition "not an empty directory" stage
    stage
    TARGET=$KUBELET/link/new refused InvalidArgument "has a link" publish
    TARGET=$STAGING/new refused InvalidArgument "within the staging path" publish
    equal "$(ls "$WORK/outside")" ""

    TARGET=$theirs refused AlreadyExists "another mount" publish
    TARGET=$theirs refused FailedPrecondition "is not the volume" unpublish
    TARGET=$theirs refused NotFound "not mounted" stats
    TARGET=$theirs refused NotFound "not mounted" expand_to 1
    equal "$(mounted "$theirs")" ext4

    publish
    mount -t tmpfs over "$TARGET"
    refused FailedPrecondition "is not the volume" unpublish
    umount "$TARGET"
    umount "$TARGET"
    touch "$TARGET/written-meanwhile"
    refused FailedPrecondition "not an empty directory" unpublish

    mkdir "$KUBELET/pods/directory"
    touch "$KUBELET/pods/file"
    TARGET=$KUBELET/pods/directory publish
    for TARGET in "$KUBELET"/pods/{directory,file}; do
        unpublish
        equal "$(mounted "$TARGET")" ""
        [[ -e $TARGET ]]
    done
}

@test "a filesystem that has errors or has shut down is reported, and can be unmounted" {
    csi_start
    for type in ext4 xfs; do
        volume_create "$type"
        stage
        publish
        equal "$(trouble)" ""
        if [[ $type == ext4 ]]; then
            # The machine knows the disk by another name than the real sysfs does.
            nsenter --mount --target "$(process_id "$WORK/csi")" sh -ec \
                "mount -t tmpfs none /sys/fs/ext4; ln -s $MACHINE/real-sys/fs/ext4/${DISK#/dev/} /sys/fs/ext4/$DM"
            echo test >"/sys/fs/ext4/${DISK#/dev/}/trigger_fs_error"
            wait_json '.volumeCondition | .abnormal and (.message | test("recorded errors"))' stats
        fi
        xfs_io -x -c shutdown "$TARGET"
        contains "$(trouble)" "has shut down"
        unpublish
        unstage
        equal "$(mounted "$STAGING")$(ls "$KUBELET/pods")" ""
    done
}

@test "a full pool is reported, and a kernel before 5.12 gets its read-only mount too" {
    cc -shared -fPIC -o "$WORK/kernel.so" "$ROOT/tests/lib/other_kernel.c"
    sed -i "s|exec \"\$@\"|LD_PRELOAD=$WORK/kernel.so &|" "$MACHINE/enter"
    stand_in resize2fs true
    csi_start
    mapped_plug "$(disk_create)" g-pool-tpool LVM-pool
    volume_create ext4 "$DM"
    OPTIONS='"nodev"' stage
    publish true
    publish true
    equal "$(findmnt --task "$(process_id "$WORK/csi")" -no VFS-OPTIONS --mountpoint "$(realpath "$TARGET")")" ro,nodev,relatime

    echo "1 9/100 50/100 - rw discard_passdown" >"$MACHINE/dev/mapper/control"
    equal "$(trouble)" ""
    echo "1 9/100 100/100 - out_of_data_space discard_passdown" >"$MACHINE/dev/mapper/control"
    contains "$(trouble)" "thin pool is full"
}

@test "a slow call shuts out only changes to its own volume, and a stop waits for it" {
    mkfifo "$WORK/gate"
    stand_in resize2fs "touch $WORK/growing; timeout 60 cat $WORK/gate"
    csi_start
    volume_create ext4
    process_start "$WORK/slow" stage
    wait_for test -e "$WORK/growing"
    refused Aborted "another call" unstage
    TARGET=$STAGING stats
    call Registration/GetInfo
    volume_create block
    publish

    kill "$(process_id "$WORK/csi")"
    wait_for test ! -e "$SOCKET"
    echo >"$WORK/gate"
    wait "$(process_id "$WORK/slow")"
    wait "$(process_id "$WORK/csi")"
    [[ -b $TARGET ]]
}

@test "a message of up to 4 MiB is served, a larger one is refused, and neither takes memory" {
    # padded BYTES
    padded() {
        printf '{"volume_id": "n:%s", "staging_target_path": "%s", %s, "volume_context": {"pad": "%*s"}}' \
            "$VOLUME" "$STAGING" "$(capability)" "$1" '' | call Node/NodeStageVolume @
    }
    csi_start
    volume_create ext4
    refused ResourceExhausted "larger than 4 MiB" padded $((4 << 20))
    equal "$(mounted "$STAGING")" ""
    padded $(((4 << 20) - 1024))
    equal "$(mounted "$STAGING")" ext4
    private=$(awk '/^RssAnon:/ { print $2 }' "/proc/$(process_id "$WORK/csi")/status")
    ((private <= 6144)) || fail "it has $private KiB"
}
