#!/usr/bin/env bats
# LVM pools, loss of power and kills. For a longer trial, set POWER_CUTS and KILL_ROUNDS to a number, and LAYOUT.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/lvm

teardown() { guest_test_end && guest_sh 'systemctl enable --quiet api-server.socket; sync'; }

@test "power is cut while volumes are made, grown, moved and freed, and no byte is lost or leaked" {
    lvm_disks 16 a
    lvm_class 'ioLimits: {writeIOPS: 500}'
    unit_start
    guest_sh 'systemctl enable localvol; systemctl stop kubepods.slice; test ! -e /sys/fs/cgroup/kubepods.slice'
    provision moved Block 16Mi
    wait_event moved '.reason == "LimitsNotApplied"'
    lvm_disks 96 b
    wait_capacity 96Mi 96Mi
    disk_soil b
    grown=$(provision grown Block 8Mi)
    freed=$(provision freed Block 16Mi)
    for name in moved grown freed; do claim_fill "$name"; done

    # Each task keeps the rate that it began with.
    lvm_class 'wipeRateLimit: 32Ki'
    wait_for unit_has_logged reloaded
    request made Block 16Mi
    claim_resize grown 24Mi
    claim_delete freed
    wait_status "[.volumes[].wipe | select(.doneBytes > 0)] | length == 3"
    lvm_class 'ioLimits: {writeIOPS: 500}'
    guest_sh 'systemctl reload localvol; systemctl disable api-server.socket; sync --file-system /etc'
    disk_throttle a $((2 << 20))
    agent_command retire a --wipe --yes --no-wait
    wait_for guest_sh 'dmsetup ls | grep -q pvmove'
    wait_status "[.volumes[].wipe | select(.method)] | length == 4"
    guest_cut_power
    disks_have freed-data b

    # With no API server, the tenants' volumes come back, with their limits.
    guest_reverse_disks
    guest_boot
    wait_for claim_holds grown 8
    wait_for claim_holds moved 16
    guest systemd-run --quiet --unit test-pod --slice kubepods.slice --property IOAccounting=yes sleep 1d
    wait_for guest_sh 'test "$(grep -c wiops=500 /sys/fs/cgroup/kubepods.slice/io.max)" -ge 2'
    guest systemctl enable --now api-server.socket

    for ((cut = 0; cut < ${POWER_CUTS:-0}; cut++)); do
        sleep $((RANDOM % 20))
        guest_cut_power
        guest_boot
        wait_for claim_holds grown 8
        wait_for claim_holds moved 16
    done

    wait_disk b Available
    # An agent that has not found its disks yet hands the claim back, and a scheduler would choose again.
    api PATCH "$(claim_path made)" "{\"metadata\": {\"labels\": {\"localvol.io/node\": \"$NODE\"}}}" >/dev/null
    claim_select made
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

# A disk whose joining was cut short has a label, and so is held.
is_whole_and_empty() {
    local status
    status=$(agent_status) || return
    [[ $status != *HasSignature* ]] || agent_command release "$1" --wipe --yes
    jq -e '[.volumes[] | [.state, .pool.volumes]] == [range(3) | ["Available", 0]]' <<<"$status"
}

@test "the agent and its lvm are killed at random while volumes come, grow, move and go" {
    lvm_disks 48 a b c
    lvm_class "layout: ${LAYOUT:-Linear}"
    unit_override RestartSec=0
    unit_start
    wait_status '[.volumes[] | select(.state == "Available")] | length == 3'
    guest systemd-run --quiet --unit test-killer bash -c 'while sleep $((2 + RANDOM % 6)).$RANDOM; do
        until pgrep --exact lvm >/dev/null; do sleep 0.1; done; sleep 0.$((RANDOM % 8))$RANDOM
        echo 1 >/sys/fs/cgroup/system.slice/localvol.service/cgroup.kill; done'

    disks=(a b c)
    for round in $(seq "${KILL_ROUNDS:-1}"); do
        pv=$(provision "data$round" Block 8Mi)
        wait_for claim_holds "data$round" 0
        claim_fill "data$round"
        claim_resize "data$round" 16Mi
        wait_grown "data$round" 16Mi
        read -r disk _ < <(claim_disks "data$round")
        wait_for agent_command retire "$disk" --wipe --yes --no-wait >/dev/null
        wait_disk "$disk" Retired
        guest_disk_is_zero "$disk"
        claim_holds "data$round" 8
        wait_for agent_command uncordon "$disk"
        claim_delete "data$round"
        wait_for pv_absent "$pv"
        wait_for is_whole_and_empty "$disk"
        not disks_have "data$round-data" "${disks[@]}"
    done
    guest systemctl stop test-killer
    wait_for guest_sh 'test -z "$(lvs --all --noheadings; dmsetup ls | grep localvol)"'
}
