# shellcheck shell=bash
# Loop disks and mounts under $WORK. Each disk is a loop device that we add and remove ourselves, under a random
# number: a link left dangling must never come to lead to a disk of someone else's.

LOOP_CTL_ADD=0x4C80
LOOP_CTL_REMOVE=0x4C81

# loop_control REQUEST DEVICE
loop_control() {
    perl -e 'open my $f, "<", "/dev/loop-control" or die "/dev/loop-control: $!\n";
             ioctl $f, hex $ARGV[0], 0 + $ARGV[1] or die "loop$ARGV[1]: $!\n"' "$1" "${2#/dev/loop}"
}

loop_remove() { [[ ! -e /sys/block/${1#/dev/} ]] || loop_control "$LOOP_CTL_REMOVE" "$1"; }

# Prints the name of a loop device that does not exist.
disk_unused_name() {
    local device
    until device=/dev/loop$((1000 + SRANDOM % 60000)) && [[ ! -e $device ]] && reserve "${device#/dev/}"; do :; done
    echo "$device"
}

# disk_attach_as DEVICE FILE [LOSETUP OPTION...]
disk_attach_as() {
    loop_control "$LOOP_CTL_ADD" "$1" && losetup -P "${@:3}" "$1" "$2" && echo "$1" >>"$WORK/loops"
}

# disk_attach FILE [LOSETUP OPTION...]: prints the device. FILE may itself be a device, as when the kubelet pins one.
disk_attach() {
    local device
    # Between our two steps, another program's search for a free loop device may take this one.
    for _ in 1 2 3; do
        device=$(disk_unused_name)
        disk_attach_as "$device" "$@" && echo "$device" && return
    done
    return 1
}

# image_create [SIZE]: prints a new sparse file.
image_create() {
    local image=$WORK/disk-$SRANDOM.img
    truncate -s "${1:-16M}" "$image" && echo "$image"
}

# disk_create [SIZE [LOSETUP OPTION...]]: prints a new blank device.
disk_create() { disk_attach "$(image_create "${1:-}")" "${@:2}"; }

# disk_image DEVICE: prints its backing file.
disk_image() { echo "$(<"/sys/block/${1#/dev/}/loop/backing_file")"; }

disk_is_ours() { grep -qsxF "$1" "$WORK/loops" || fail "$1 is not a disk of this test"; }

# disk_detach DEVICE: pulls the disk. Its image stays.
disk_detach() {
    disk_is_ours "$1" || return
    losetup -d "$1" 2>/dev/null || true
    WAIT=15 wait_for loop_remove "$1" || return
    sed -i "\\|^$1\$|d" "$WORK/loops"
}

# disk_replace DEVICE FILE: the same kernel name now leads to another disk.
disk_replace() { disk_detach "$1" && disk_attach_as "$@"; }

# disk_grow DEVICE SIZE
disk_grow() { disk_is_ours "$1" && truncate -s "$2" "$(disk_image "$1")" && losetup -c "$1"; }

disk_without_discard() { disk_is_ours "$1" && echo 0 >"/sys/block/${1#/dev/}/queue/discard_max_bytes"; }

# disk_link ENTRY [SIZE [LOSETUP OPTION...]]: links a new disk into $DISKS, and prints the device.
disk_link() {
    local device
    device=$(disk_create "${@:2}") && ln -s "$device" "$DISKS/$1" && echo "$device"
}

# disk_mount ENTRY [SIZE [TYPE]]: mounts a new filesystem in $DISKS, and prints its device.
disk_mount() {
    local device
    device=$(disk_create "${2:-}") && "mkfs.${3:-ext4}" -q "$device" >&2 &&
        mkdir -p "$DISKS/$1" && mount "$device" "$DISKS/$1" && echo "$device"
}

# umount TARGET...: an agent opens each of its mounts for a moment now and then, which would fail a single attempt.
umount() {
    local target
    [[ $1 != -* ]] || { command umount "$@"; return; }
    for target; do
        WAIT=15 wait_for command umount "$target" || return
    done
}

# disk_fill DEVICE [MARKER]: writes the marker over all of it, leaving no signature.
disk_fill() {
    head -c "$(blockdev --getsize64 "$1")" < <(yes "${2:-tenant-secret}" 2>/dev/null) |
        dd of="$1" bs=1M iflag=fullblock conv=fsync,notrunc status=none
}

# disk_poke DEVICE [MARKER]: a little data with no signature, between the places that a sample reads.
disk_poke() { echo "${2:-tenant-secret}" | dd of="$1" bs=512 seek=$((2 * 2048 + 1024)) conv=fsync,notrunc status=none; }

# These read past the page cache.
disk_read() { dd if="$1" bs=1M iflag=direct status=none; }
disk_sum() { disk_read "$1" | cksum; }
disk_has() { grep -qaF "${2:-tenant-secret}" < <(disk_read "$1" 2>/dev/null); }
disk_is_zero() {
    local size
    size=$(blockdev --getsize64 "$1") && disk_read "$1" | cmp -n "$size" - /dev/zero
}

# tree_is_empty DIRECTORY: nothing but an empty lost+found.
tree_is_empty() {
    local left
    left=$(find "$1/" -mindepth 1 -maxdepth 2 ! -path "$1/lost+found") && equal "$left" ""
}

# Unmounts everything below $WORK and removes its disks, the newest first.
disks_remove() {
    local target device status=0
    while read -r target; do
        printf -v target %b "$target"
        [[ $target != "$WORK"/* ]] || umount -l "$target" 2>/dev/null || true
    done < <(findmnt -rno TARGET | tac)
    [[ -s $WORK/loops ]] || return 0
    for device in $(tac "$WORK/loops"); do
        [[ $(</proc/swaps) != *"$device"[\ p]* ]] || swapoff "$device" "$device"p* 2>/dev/null || true
        disk_detach "$device" || status=1
    done
    return "$status"
}
