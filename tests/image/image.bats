#!/usr/bin/env bats
# The image's files, run in a chroot. tests/guest/chart.bats runs it under containerd.

bats_require_minimum_version 1.7.0
load ../lib/e2e

setup_file() {
    export ARCHIVE=$BATS_FILE_TMPDIR/image.tar TREE=$BATS_FILE_TMPDIR/tree VERSION
    VERSION=$("$LOCALVOL" --version | cut -d ' ' -f 2)
    image_unpack "$(image_build "$ARCHIVE")" "$TREE"
}

image_config() { tar -xOf "$ARCHIVE" "$(image_manifest "$ARCHIVE" .Config)" | jq -cr ".config | $1"; }

write_script() { docs_block operating/image erase-disk >"$WORK/erase-disk" && chmod +x "$WORK/erase-disk"; }

# use_image TREE: from now on, the harness runs the program in there. The mounts end with each process.
use_image() {
    cat >"$WORK/enter" <<SCRIPT
#!/usr/bin/env -S unshare --mount bash
set -e
for path in /dev /proc /sys $WORK $LOCALVOL_CLUSTER; do mount --mkdir --rbind \$path $1\$path; done
exec chroot $1 /local-provisioner "\$@"
SCRIPT
    chmod +x "$WORK/enter"
    LOCALVOL=$WORK/enter
}

# cleans_with_script ARCHIVE
cleans_with_script() {
    image_unpack "$1" "$BATS_TEST_TMPDIR/tree"
    use_image "$BATS_TEST_TMPDIR/tree"
    config_class "volumeMode: Block" "blockCleanerCommand: [/usr/bin/erase-disk]"
    disk=$(disk_link a)
    agent_start
    claim_bind "$(pv_name a)"
    disk_fill "$disk"
    claim_delete
    wait_new_pv "$(pv_name a)" "$PV_UID"
    disk_is_zero "$disk"
    wait_log "erased 16777216 bytes"
}

@test "the image is named for the version, has only the programs that it needs, and is at most 64 MiB" {
    equal "$(image_manifest "$ARCHIVE" '.RepoTags[] | sub(".*/"; "")')" "localvol:$VERSION"
    equal "$(image_config '.Labels["org.opencontainers.image.version"]')" "$VERSION"
    equal "$(cd "$TREE" && find . -type f -perm /111 ! -name '*.so*' | sort | xargs)" \
        "./usr/bin/localvol ./usr/bin/lvm ./usr/bin/mkfs.ext4 ./usr/bin/mkfs.xfs ./usr/bin/resize2fs ./usr/bin/smartctl ./usr/bin/thin_check ./usr/bin/xfs_growfs"
    size=$(du --summarize --block-size 1M "$TREE" | cut -f 1)
    ((size <= 64)) || fail "it has $size MiB"
    grep -q '^Version: ' "$TREE/var/lib/dpkg/status.d/libc6"
    [[ -s $TREE/usr/share/doc/libc6/copyright ]]
}

@test "with no arguments it runs the agent, and other commands work by either name" {
    equal "$(image_config '[.Entrypoint, .Cmd]')" '[["/local-provisioner"],null]'
    mapfile -t environment < <(image_config '.Env[]')
    enter=(env --ignore-environment "${environment[@]}" "$(type -P chroot)" "$TREE")

    run -2 "${enter[@]}" /local-provisioner
    contains "$output" "cannot open /etc/localvol/discovery.yaml"
    run -0 "${enter[@]}" localvol --version
    equal "$output" "localvol $VERSION"
    for name in localvol /local-provisioner; do
        run -1 "${enter[@]}" "$name" status
        contains "$output" /var/lib/localvol
    done
}

@test "smartctl runs in it, and has its drive database" {
    equal "$(chroot "$TREE" /usr/bin/smartctl --json --version | jq .smartctl.exit_status)" 0
    contains "$(chroot "$TREE" /usr/bin/smartctl --presets=showall 'Samsung SSD 860 EVO 1TB')" "Samsung based SSDs"
}

@test "the programs for thin volumes run in it, and thin_check is where lvm looks for it" {
    truncate -s 4M "$TREE/tmp/blank"
    run -1 chroot "$TREE" /usr/sbin/thin_check /tmp/blank
    contains "$output" superblock
    run -1 unshare --mount sh -c "mount --rbind /proc $TREE/proc && exec chroot $TREE /usr/bin/resize2fs /tmp/blank"
    contains "$output" "Bad magic number"
    rm "$TREE/tmp/blank"
    contains "$(chroot "$TREE" /usr/bin/xfs_growfs -V)" "xfs_growfs version"
}

@test "libcryptsetup is in it with all that it needs, and the program is not linked to it" {
    not grep cryptsetup <<<"$(readelf --dynamic "$TREE/usr/bin/localvol")"
    grep -q '^Version: ' "$TREE/var/lib/dpkg/status.d/libcryptsetup12"

    # The cryptsetup command finds the library by name, as dlopen does. Only its own option parser comes with it.
    tree=$BATS_TEST_TMPDIR/tree
    cp -a "$TREE" "$tree"
    command=$(PATH=$PATH:/usr/sbin:/sbin type -P cryptsetup)
    popt=$(ldd "$command" | awk '/libpopt/ { print $3 }')
    cp "$command" "$tree/usr/bin"
    cp "$popt" "$tree$popt"
    truncate --size 20M "$tree/tmp/disk"
    echo secret >"$tree/tmp/key"
    touch "$tree"/dev/{,u}random

    # The mounts end with the command.
    cryptsetup_inside() {
        # shellcheck disable=SC2016 # for the inner shell to expand
        timeout --signal KILL 60 unshare --mount sh -ec 'for name in random urandom; do mount --bind "/dev/$name" "$0/dev/$name"; done
            exec chroot "$0" /usr/bin/cryptsetup --key-file /tmp/key "$@" /tmp/disk' "$tree" "$@"
    }

    # With two lanes, Argon2 starts and ends threads.
    cryptsetup_inside luksFormat --batch-mode --type luks2 --pbkdf argon2id --pbkdf-memory 32 --pbkdf-parallel 2 --pbkdf-force-iterations 4
    cryptsetup_inside open --test-passphrase
}

@test "the same files give the same image, in either format" {
    image_build "$WORK/oci.tar" --format oci
    tar -tf "$WORK/oci.tar" oci-layout
    image_build "$WORK/again.tar"
    equal "$(image_manifest "$WORK/again.tar" .Config)" "$(image_manifest "$ARCHIVE" .Config)"
}

@test "a cleaner script that is added at the build wipes a disk" {
    write_script
    read -ra flags < <(docs_block operating/image flags | cut -d '"' -f 2 | sed "s|\$PWD|$WORK|")
    image_build "$WORK/custom.tar" "${flags[@]}"
    cleans_with_script "$WORK/custom.tar"
}

@test "a cleaner script that a Containerfile adds wipes a disk" {
    write_script
    mkdir "$WORK/context"
    cp "$(type -P busybox)" "$WORK/erase-disk" "$WORK/context"
    docs_block operating/image Containerfile >"$WORK/context/Containerfile"
    builder=(buildah --root "$WORK/store" --runroot "$WORK/run" --storage-driver vfs)
    "${builder[@]}" pull --quiet "docker-archive:$ARCHIVE"
    # Unasked, newer buildah raises its limits, which a confined root may not.
    "${builder[@]}" build --quiet --isolation chroot --ulimit nofile=1024:1024 --pull-never --tag custom "$WORK/context"
    "${builder[@]}" push --quiet custom "docker-archive:$WORK/custom.tar"
    cleans_with_script "$WORK/custom.tar"
}

@test "as process 1 it reaps orphans, hands on signals and keeps its exit status" {
    run -2 unshare --pid --fork "$LOCALVOL" run --config "$WORK/absent"

    printf '#!/bin/sh\nexec unshare --pid --mount-proc --kill-child %s "$@"\n' "$LOCALVOL" >"$WORK/contain"
    chmod +x "$WORK/contain"
    config_class
    LOCALVOL=$WORK/contain agent_start
    wait_for agent_http /healthz
    first=$(pgrep --parent "$(agent_pid)")
    nsenter --target "$first" --pid sh -c 'sleep 1d &' &>/dev/null 3>&- 4>&-
    orphan=$(wait_for pgrep --parent "$first" --exact sleep)
    kill "$orphan"
    wait_for test ! -e "/proc/$orphan"

    kill "$first"
    wait_for process_ended "$WORK/$AGENT/agent"
    agent_stop
}

@test "another container of the image is not taken for upstream's provisioner" {
    config_class
    disk_link a
    # Another file, under upstream's name and with this node in its environment, as the controller may be.
    ln -s "$TREE/usr/bin/localvol" "$WORK/local-provisioner"
    node_create "$NODE-b"
    echo 'storageClassMap: {}' >"$WORK/b.yaml"
    ours=$NODE
    MY_NODE_NAME=$ours NODE=$ours-b LOCALVOL=$WORK/local-provisioner AGENT=b CONFIG=$WORK/b.yaml agent_start
    AGENT=b wait_ready
    agent_start
    wait_ready
    wait_state a Available
}

@test "a mistake in the build's options is named, and leaves no archive" {
    write_script
    run -2 image_build "$WORK/bad.tar" --add "$WORK/erase-disk"
    contains "$output" "erase-disk needs /bin/sh: give --add sh"
    run -2 image_build "$WORK/bad.tar" --add no-such-tool
    contains "$output" "cannot add no-such-tool"
    run -2 image_build "$WORK/bad.tar" --format zip
    contains "$output" "docker or oci"
    LOCALVOL=$WORK/nothing run -2 image_build "$WORK/bad.tar"
    contains "$output" "run make first"
    [[ ! -e $WORK/bad.tar ]]
}
