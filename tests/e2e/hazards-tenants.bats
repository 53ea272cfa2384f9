#!/usr/bin/env bats
# Hazards of storage that is in use, is oddly shaped, or was left in a bad way.
# shellcheck disable=SC2034,SC2153,SC2154 # $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

pod_path() { echo "$WORK/kubelet/pods/0b5e/$1"; }

@test "another filesystem, or a bind of the same one, is mounted inside: the wipe waits and says why" {
    config_class
    DISKS=$WORK disk_mount whole
    mkdir "$WORK/whole/"{volume,sibling}
    mount --mkdir --bind "$WORK/whole/volume" "$DISKS/a"
    tenant_arrives
    DISKS=$DISKS/a disk_mount other
    mount --mkdir --bind "$WORK/whole/sibling" "$DISKS/a/deep/bind"
    echo keep | tee "$DISKS/a/other/file" "$WORK/whole/sibling/file"
    claim_delete

    for inner in other deep/bind; do
        wait_state a Waiting NestedMount
        wait_status "any(.volumes[]; .message | test(\"$DISKS/a/(other|deep/bind)\"))"
        equal "$(<"$DISKS/a/$inner/file")" keep
        still_released
        umount "$DISKS/a/$inner"
        [[ $inner != other ]] || agent_restart
    done
    wait_emptied
    equal "$(<"$WORK/whole/sibling/file")" keep
}

@test "a link to a disk that the host has mounted or swaps on: no PV, with the reason" {
    config_class "volumeMode: Block" "onExistingData: Offer"
    ln -s "$(DISKS=$WORK disk_mount host)" "$DISKS/mounted"
    parent=$(disk_link parent)
    disk_partition "$parent"
    mkfs.ext4 -q "${parent}p1"
    mount --mkdir "${parent}p1" "$WORK/partition"
    swap=$(disk_link swap)
    mkswap -q "$swap"
    swapon "$swap"
    agent_start
    wait_state mounted Skipped Mounted
    wait_state parent Skipped Mounted
    wait_state swap Skipped Swap
    contains "$(volume_get mounted .message)" "$WORK/host"
    equal "$(pv_count)" 0
}

@test "a tree is released while still mounted for a pod, whole or by subPath: the wipe waits" {
    tenant_tree
    mkdir "$DISKS/a/sub"
    volume=$(pod_path "volumes/kubernetes.io~local-volume/$pv")
    sub_path=$(pod_path "volume-subpaths/$pv/main/0")
    mount --mkdir --bind "$DISKS/a" "$volume"
    claim_delete
    wait_state a Waiting MountedForPod
    tree_intact

    mount --mkdir --bind "$DISKS/a/sub" "$sub_path"
    umount "$volume"
    wait_status 'any(.volumes[]; .reason == "MountedForPod" and (.message | test("volume-subpaths")))'
    tree_intact
    umount "$sub_path"
    wait_emptied
}

@test "a device is released while still mounted, here or only in a container: the wipe waits" {
    config_class
    disk=$(disk_link a)
    tenant_arrives
    mkfs.ext4 -q "$disk"
    volume=$(pod_path "volumes/kubernetes.io~local-volume/$pv")
    mount --mkdir "$disk" "$volume"
    echo tenant-secret >"$volume/file"
    sync "$volume/file"
    claim_delete
    wait_state a Waiting 'Mounted|MountedForPod'
    disk_has "$disk"

    process_start "$WORK/container" unshare --mount sh -c "touch '$WORK/started' && exec sleep 300"
    wait_for test -e "$WORK/started"
    umount "$volume"
    wait_status 'any(.volumes[]; .reason == "Mounted" and (.message | test("mount namespace of process")))'
    disk_has "$disk"
    process_stop "$WORK/container"
    WAIT=90 wait_zeroed
}

@test "a device is released while pinned by a loop device: the wipe waits" {
    tenant_block
    pin=$(disk_attach "$disk")
    claim_delete
    wait_state a Waiting LoopOnTop
    contains "$(volume_get a .message)" "$pin"
    disk_intact
    disk_detach "$pin"
    wait_zeroed
}

@test "the tenant left immutable entries, a tree 30,000 deep, a changed root and a full filesystem" {
    config_class
    disk=$(disk_create 64M)
    mkfs.ext4 -q -b 1024 -N 32000 "$disk"
    mount --mkdir "$disk" "$DISKS/a"
    root=$(stat -c '%u:%g %a' "$DISKS/a")
    tenant_arrives
    (
        cd "$DISKS/a"
        perl -e 'for (1 .. 30000) { mkdir "d" and chdir "d" or die $! } open F, ">", "file" or die $!'
        mkdir frozen
        touch frozen/file
        chattr +i frozen/file frozen
        chown 56:78 .
        setfattr -n user.note -v tenant-secret .
        setfattr -n trusted.note -v tenant-secret .
        setfacl -m u:56:rwx,d:u:56:rwx .
        not dd if=/dev/zero of=filler bs=64k status=none
        chattr +i .
    )
    claim_delete
    WAIT=120 wait_emptied
    equal "$(stat -c '%u:%g %a' "$DISKS/a")" "$root"
    equal "$(getfattr -d -m '^(user|trusted|system)\.' "$DISKS/a")" ""
    touch "$DISKS/a/writable"
}

@test "the tenant left a partition table: the table, the data and the partitions are gone" {
    tenant_block
    disk_partition "$disk"
    mkfs.ext4 -q -E nodiscard "${disk}p1"
    mount --mkdir -o ro "${disk}p1" "$WORK/inner"
    claim_delete
    wait_state a Waiting Mounted
    umount "$WORK/inner"
    wait_zeroed
    [[ ! -e /sys/class/block/${disk#/dev/}p1 ]]
}

@test "no discard, 4096-byte sectors, or a size that is no multiple of 1 MiB: wiped to the last byte" {
    config_class "volumeMode: Block"
    disk_without_discard "$(disk_link plain)"
    disk_link odd $((5 * 1048576 + 512))
    disk_link large-sectors $((5 * 1048576 + 4096)) --sector-size 4096
    disk_without_discard "$(disk_link odd-plain $((5 * 1048576 + 512)))"
    disk_without_discard "$(disk_link large-sectors-plain $((5 * 1048576 + 4096)) --sector-size 4096)"
    agent_start
    for name in plain odd large-sectors odd-plain large-sectors-plain; do
        pv=$(pv_name "$name") disk=$DISKS/$name
        claim_bind "$pv"
        disk_fill "$disk"
        claim_delete
        wait_zeroed
    done
}

@test "a sparse disk above 16 TiB is wiped to the last byte" {
    config_class "volumeMode: Block"
    size=$((17 * 2 ** 40 + 4096))
    disk=$(disk_link a "$size")
    tenant_arrives
    equal "$(pv_get "$pv" .spec.capacity.storage)" 17Ti
    # Both ends, and both sides of where 32 bits of bytes, sectors and pages run out.
    blocks=(0 $((2 ** 20 - 1)) $((2 ** 20)) $((2 ** 29 - 1)) $((2 ** 29)) $((2 ** 32 - 1)) $((2 ** 32)) $((size / 4096 - 1)))
    for block in "${blocks[@]}"; do
        printf '%4096s' tenant-secret | dd of="$disk" bs=4k seek="$block" iflag=fullblock oflag=direct status=none
    done
    claim_delete
    WAIT=120 wait_recycled
    for block in "${blocks[@]}"; do
        dd if="$disk" bs=4k skip="$block" count=1 iflag=direct status=none | cmp -n 4096 - /dev/zero
    done
}

@test "lost+found, a plain directory, a file, a dangling link and a zero-size mount: skipped, and logged once" {
    config_class
    mkdir "$DISKS/"{lost+found,plain}
    touch "$DISKS/file"
    ln -s "$WORK/nowhere" "$DISKS/dangling"
    mount --mkdir -t ramfs none "$DISKS/sizeless"
    agent_start
    wait_state lost+found Skipped LostAndFound
    wait_state plain Skipped NotAMountPoint
    wait_state file Skipped NotStorage
    wait_state dangling Skipped DanglingLink
    wait_state sizeless Skipped ZeroSize
    agent_round
    agent_round
    wait_json '.items | length == 2' pv_list
    for name in lost+found plain file dangling sizeless; do
        equal "$name $(log_count "$DISKS/$name")" "$name 1"
    done
}
