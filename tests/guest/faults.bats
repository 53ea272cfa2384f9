#!/usr/bin/env bats
# One sick device stalls nothing else.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

# mapping_create NAME [DIRECTORY]: a device-mapper device over all of a new disk, linked into the discovery directory.
mapping_create() {
    guest_disk_plug "$1" scsi
    guest_sh "dmsetup create $1 --uuid test-$1 --table '0 65536 linear $(guest_disk_link "$1") 0'
        mkdir -p ${2:-/mnt/disks}; ln -s /dev/mapper/$1 ${2:-/mnt/disks}"
}

# mapping_switch NAME TARGET
mapping_switch() { guest_sh "dmsetup load $1 --table '0 65536 $2'; dmsetup resume --noudevsync --nolockfs $1"; }

# A new disk is offered, claimed, wiped and offered again.
others_carry_on() {
    local PV_UID pv
    guest_disk_plug healthy nvme
    guest ln -s "$(guest_disk_link healthy)" /mnt/disks/healthy
    pv=$(disk_pv healthy) && tenant_fill "$pv" other && claim_delete other && wait_new_pv "$pv" "$PV_UID" &&
        guest_disk_is_zero healthy && equal "$(unit_show NRestarts)" 0
}

@test "a device that returns errors is never offered, and its wipe is retried until it works" {
    mapping_create broken
    mapping_create failing
    mapping_switch broken error
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block'
    unit_start
    wait_state broken 'Skipped|Waiting|Held' Unreadable
    pv=$(pv_name failing)
    tenant_fill "$pv" secret

    # Reads work, and every write fails.
    mapping_switch failing "flakey $(guest_disk_link failing) 0 0 3600 1 error_writes"
    claim_delete secret
    wait_state "$pv" Waiting WipeFailed
    others_carry_on
    pv_absent "$(pv_name broken)"
    equal "$(pv_get "$pv" .status.phase)" Released

    mapping_switch failing "linear $(guest_disk_link failing) 0"
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero failing

    mapping_switch broken "linear $(guest_disk_link broken) 0"
    guest systemctl kill --kill-whom main --signal HUP localvol
    wait_state broken Available
}

@test "a suspended device is refused, and so is its wipe, until it is resumed" {
    mapping_create new
    mapping_create used
    guest_sh 'udevadm settle; dmsetup suspend new'
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block'
    unit_start
    wait_state new 'Skipped|Waiting' Suspended
    pv=$(pv_name used)
    tenant_fill "$pv" secret
    guest_sh 'udevadm settle; dmsetup suspend used'
    claim_delete secret
    wait_state "$pv" Waiting Suspended
    others_carry_on

    guest dmsetup resume new used
    wait_pv "$(pv_name new)"
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero used
}

@test "devices that hang in a wipe or in their first probe stall neither the others nor the watchdog" {
    mapping_create wiped
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block'
    unit_override WatchdogSec=15
    unit_start
    pv=$(pv_name wiped)
    tenant_fill "$pv" secret

    # Nothing in sysfs gives these away: each request just waits for an hour.
    mapping_create probed /mnt/later
    probed=$(guest_disk_node probed) wiped=$(guest_disk_node wiped)
    mapping_switch probed "delay $probed 0 3600000"
    mapping_switch wiped "delay $wiped 0 0 $wiped 0 3600000"
    guest mv /mnt/later/probed /mnt/disks
    claim_delete secret
    wait_state "$pv" Wiping
    others_carry_on
    pv_absent "$(pv_name probed)"
    equal "$(pv_get "$pv" .status.phase)" Released

    mapping_switch probed "linear $probed 0"
    mapping_switch wiped "linear $wiped 0"
    wait_pv "$(pv_name probed)"
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero wiped
}
