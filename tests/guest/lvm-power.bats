#!/usr/bin/env bats
# LVM pools and loss of power. POWER_CUTS=N adds that many cuts at random moments.

load lib/lvm

@test "power is cut while volumes are made, grown, moved and freed, and no byte is lost or leaked" {
    lvm_disks 16 a
    lvm_class
    unit_start
    guest systemctl enable localvol
    provision moved Block 16Mi
    lvm_disks 96 b
    wait_capacity 96Mi 96Mi
    disk_soil b
    grown=$(provision grown Block 8Mi)
    freed=$(provision freed Block 16Mi)
    for name in moved grown freed; do claim_fill "$name"; done

    disk_throttle a $((1 << 20))
    agent_command retire a --wipe --yes &>/dev/null 3>&- &
    wait_for guest_sh 'dmsetup ls | grep -q pvmove'
    disk_throttle a $((64 << 10))
    lvm_class 'wipeRateLimit: 32Ki'
    wait_for unit_has_logged configuration
    request made Block 16Mi
    claim_resize grown 24Mi
    claim_delete freed
    wait_status "[.volumes[].wipe | select(.doneBytes > 0)] | length == 4"
    lvm_class 'wipeRateLimit: 1Gi' # for the next boot
    guest_sh 'kill -STOP "$(systemctl show --value --property MainPID localvol)"; sync /etc/localvol /etc/localvol/*
        systemctl disable api-server.socket; sync --file-system /etc'
    guest_cut_power
    disks_have freed-data b

    # With no API server, the tenants' volumes come back.
    guest_reverse_disks
    guest_boot
    wait_for claim_holds grown 8
    wait_for claim_holds moved 16
    guest systemctl enable --now api-server.socket

    for ((cut = 0; cut < ${POWER_CUTS:-0}; cut++)); do
        sleep $((RANDOM % 20))
        guest_cut_power
        guest_boot
        wait_for claim_holds grown 8
        wait_for claim_holds moved 16
    done

    wait_grown grown 24Mi
    claim_holds made 0
    claim_holds grown 8
    wait_disk a Retired
    guest_disk_is_zero a
    claim_holds moved 16
    wait_for pv_absent "$freed"
    wait_capacity 40Mi 40Mi
    not disks_have freed-data b
    wait_state "$grown" Claimed
    equal "$(lvm_volumes | wc -w)" 3
}
