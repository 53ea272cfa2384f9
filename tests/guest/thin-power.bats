#!/usr/bin/env bats
# Thin pools, loss of power and kills. For a longer trial, set KILL_ROUNDS to a number, and LAYOUT.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/thin

@test "snapshots and copies come and go while the agent and its lvm are killed, and the power is cut" {
    lvm_disks 64 a b
    snapshots_define
    unit_override RestartSec=0
    thin_start "layout: ${LAYOUT:-Linear}"
    guest systemctl enable --quiet localvol
    wait_status '[.volumes[] | select(.state == "Available")] | length == 2'
    provision data Block 8Mi
    guest systemd-run --quiet --unit test-killer bash -c 'while sleep $((2 + RANDOM % 6)).$RANDOM; do
        until pgrep --exact lvm >/dev/null; do sleep 0.1; done; sleep 0.$((RANDOM % 10))$RANDOM
        echo 1 >/sys/fs/cgroup/system.slice/localvol.service/cgroup.kill; done'

    for round in $(seq "${KILL_ROUNDS:-1}"); do
        claim_write data "round$round" 8
        snapshot_take "s$round" data
        claim_write data later 8
        copy "c$round" Block 12Mi snapshot "s$round"
        claim_shows "c$round" "round$round" 8
        snapshot_delete "s$round"
        claim_delete "c$round"
        wait_for content_absent "s$round"
        wait_thin '.committedBytes == 8 * 1048576'
        claim_shows data later 8
    done
    guest systemctl stop test-killer

    snapshot_take kept data
    snapshot_take dropped data
    claim_write data last 8
    snapshot_request taken data
    copy_request restored Block 12Mi snapshot kept
    snapshot_delete dropped
    wait_for guest pgrep --exact lvm
    guest_cut_power
    guest_reverse_disks
    guest_boot

    wait_for claim_shows data last 8
    wait_for claim_shows restored later 8
    wait_for content_absent dropped
    wait_snapshot_ready taken
    claim_write data afterwards 8
    copy check Block 8Mi snapshot taken
    claim_shows check last 8
    wait_thin '.committedBytes == 44 * 1048576'
    guest_sh 'test -z "$(dmsetup info --columns --noheadings --options suspended | grep Suspended)"'
}
