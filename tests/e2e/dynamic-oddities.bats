#!/usr/bin/env bats
# Pools on disks with an unusual topology, and volumes that someone removed by hand.

load ../lib/e2e
load ../lib/dynamic

teardown() {
    local target
    for target in "${posed[@]}"; do umount "$target"; done
    e2e_teardown
}

# pose DISK ATTRIBUTE=VALUE...: what sysfs says of the disk, in this mount namespace.
pose() {
    local setting file
    for setting in "${@:2}"; do
        file=$WORK/attribute-$SRANDOM
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/sys/block/${1#/dev/}/${setting%=*}"
        posed+=("/sys/block/${1#/dev/}/${setting%=*}")
    done
}

@test "a disk's optimal and minimum I/O size and its alignment offset cost no volume and no space" {
    local -A drives
    for name in large raid usb shifted; do drives[$name]=$(pool_disk "$name" 160M); done
    pose "${drives[large]}" queue/optimal_io_size=2097152
    pose "${drives[raid]}" queue/optimal_io_size=12582912 queue/minimum_io_size=4194304 alignment_offset=3145728
    pose "${drives[usb]}" queue/optimal_io_size=33553920 queue/minimum_io_size=196608
    pose "${drives[shifted]}" queue/physical_block_size=4096 queue/minimum_io_size=4096 alignment_offset=3584
    contains "$(fdisk -l "${drives[large]}")" "/ 2097152 bytes"
    config_partition
    agent_start
    wait_free $((4 * 158))

    for name in "${!drives[@]}"; do provision "$name" Block 155Mi; done
    for name in "${!drives[@]}"; do provision "$name-rest" Block 3Mi; done
    for disk in "${drives[@]}"; do equal "$(extents "$disk")" "1+155 156+3"; done
}

@test "a pool whose table allows no partition in its second MiB gives volumes after that" {
    disk=$(pool_disk a 34M)
    config_partition
    agent_start
    wait_free 32
    agent_stop
    table=$(sfdisk --dump "$disk" | sed 's/^first-lba:.*/first-lba: 4096/')
    sfdisk -q --no-reread --no-tell-kernel "$disk" <<<"$table"

    agent_start
    wait_free 31
    provision data Block 31Mi
    equal "$(extents "$disk")" "2+31"
}

# Sets $pv and $total.
directory_volume() {
    disk_mount pool 64M
    config_directory "quota: false"
    agent_start
    wait_state pool Available
    total=$(volume_get pool '.pool.totalBytes / 1048576')
    pv=$(provision data Filesystem 30Mi)
    wait_state "$pv" Claimed
}

@test "a claimed directory that was removed by hand keeps its space until it is forgotten" {
    directory_volume
    rmdir "$(pv_path "$pv")"
    agent_signal HUP
    wait_state "$pv" Missing StorageMissing
    claim_delete
    wait_object "$PVS/$pv" '.status.phase == "Released"'
    wait_free $((total - 30))

    agent_command forget "$pv"
    wait_free "$total"
    pv_absent "$pv"
    wait_status '.volumes | length == 1'
    equal "$(cd "$DISKS/pool" && echo .[!.]* *)" ".[!.]* localvol-pool lost+found"
}

@test "a held directory that was removed by hand gives its space back" {
    directory_volume
    path=$(pv_path "$pv")
    echo kept >"$path/file"
    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    claim_delete
    wait_state "$pv" Retained
    pv_delete "$pv"
    wait_state "$pv" Held

    rm -r "$path"
    agent_signal HUP
    wait_free "$total"
    wait_state "$pv" Missing StorageMissing
    agent_command forget "$pv"
    wait_status '.volumes | length == 1'
}
