#!/usr/bin/env bats
# Someone else takes the whole disk of an idle pool.
# shellcheck disable=SC2016 # scripts for perl

load ../lib/e2e
load ../lib/dynamic

idle_pool() {
    disk=$(pool_disk a 18M)
    config_partition
    agent_start
    wait_free 16
}

hold_disk() {
    process_start "$WORK/holder" perl -MFcntl -e \
        '$| = 1; select undef, undef, undef, 0.05 until sysopen F, $ARGV[0], O_RDONLY | O_EXCL; print "held\n"; sleep 600' "$disk"
    wait_for grep -q held "$WORK/holder.log"
}

# Metadata 1.2 of a RAID 1, at 4 KiB: in the middle of the table's entries.
write_md_superblock() {
    perl -e '$_ = pack "V4 a16 a32 x8 V2 x12 V x48 Q< x3944", 0xa92b4efc, 1, 0, 0, "uuid-of-an-array", "node:0", 1, 0, 2, 8;
             my $sum = unpack "%64V*", $_; substr $_, 216, 4, pack "V", ($sum + ($sum >> 32)) & 0xffffffff; print' |
        dd of="$disk" bs=4096 seek=1 iflag=fullblock conv=fsync status=none
    equal "$(blkid -p -o value -s TYPE "$disk")" linux_raid_member
}

@test "an array is made on it: its table is not repaired, also after the array is stopped" {
    idle_pool
    hold_disk
    write_md_superblock
    sum=$(disk_sum "$disk")
    agent_restart
    wait_state "$disk" Waiting PoolAltered
    contains "$(volume_get "$disk" .message)" linux_raid_member

    process_stop "$WORK/holder"
    agent_restart
    wait_state "$disk" Waiting PoolAltered
    request data Block 1Mi
    wait_handed_back data
    equal "$(disk_sum "$disk")" "$sum"
}

@test "it is held exclusively: no volume is made until it is let go" {
    idle_pool
    hold_disk
    sum=$(disk_sum "$disk")
    request data Block 1Mi
    wait_status 'any(.volumes[]; .reason == "PoolFailed" and (.message | contains("is open exclusively")))'
    equal "$(disk_sum "$disk")" "$sum"

    process_stop "$WORK/holder"
    wait_state "$disk" Available
    provision later Block 1Mi
}
