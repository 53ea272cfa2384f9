#!/usr/bin/env bats
# Neither a wipe nor a tenant uses up what the neighbours need.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest
load ../lib/dynamic

setup() { guest_test_begin && unit_install && node_create "$NODE"; }

@test "Zero frees a thin volume that is larger than its pool, and leaves no data in the pool" {
    class_create "$CLASS"
    guest_disk_plug pool virtio
    device=$(guest_disk_node pool)
    guest_sh "dmsetup create meta --table '0 8192 linear $device 0'; dmsetup create data --table '0 49152 linear $device 8192'
        dmsetup create pool --table '0 49152 thin-pool /dev/mapper/meta /dev/mapper/data 384 0 2 no_discard_passdown error_if_no_space'
        dmsetup message pool 0 create_thin 1
        dmsetup create thin --uuid test-thin --table '0 196608 thin /dev/mapper/pool 1'; udevadm settle
        mkdir /mnt/disks; ln -s /dev/mapper/thin /mnt/disks/thin"
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block'
    unit_start
    wait_state thin Available
    pv=$(volume_get thin .name)
    claim_bind "$pv"
    wait_state thin Claimed
    guest_sh 'dd if=<(yes tenant-secret) of=/dev/mapper/thin bs=1M seek=3 count=10 iflag=fullblock conv=fsync status=none'
    grep -qaF tenant-secret "$(guest_disk_file pool)"

    claim_delete
    wait_new_pv "$pv" "$PV_UID"
    equal "$(guest dmsetup status thin | cut -d ' ' -f 4)" 0
    not grep -qaF tenant-secret "$(guest_disk_file pool)"
}

@test "a Directory volume has its share of the inodes, and gets it if it has no limit" {
    class_create_dynamic "$CLASS"
    guest_disk_plug files virtio
    guest_sh "mkfs.ext4 -q -N 512 -O project,quota $(guest_disk_node files); mount --mkdir -o prjquota $(guest_disk_node files) /mnt/pool"
    unit_class 'provisioning: Directory' 'hostDir: /mnt/pool'
    unit_start
    path=$(pv_path "$(provision data Filesystem 4Mi)")
    limit=$(guest stat -f -c %c "$path")
    ((limit > 40 && limit < 100))

    # ext4 lets root pass a limit.
    guest_sh "cd $path; ! seq 200 | setpriv --reuid 1000 xargs touch 2>/dev/null"
    equal "$(guest ls "$path" | wc -l)" $((limit - 1))

    guest_sh "systemctl stop localvol; find $path -type f -delete
        setquota -P \$(sed -n s/^project=//p $path/../localvol-volume) 0 4096 0 0 /mnt/pool"
    (($(guest stat -f -c %c "$path") > limit))
    unit_start
    wait_for unit_has_logged "back in order"
    equal "$(guest stat -f -c %c "$path")" "$limit"
}
