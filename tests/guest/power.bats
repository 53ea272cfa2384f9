#!/usr/bin/env bats
# Loss of power.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

@test "after a power cut in the middle of a wipe, the disk is offered only when it is clean" {
    guest_disk_plug victim nvme
    unit_select 'serials: [victim]' 'wipeRateLimit: 16Ki'
    unit_start
    guest systemctl enable localvol
    pv=$(disk_pv victim)
    tenant_fill "$pv" secret
    guest sync
    claim_delete secret

    # With its start gone the disk looks blank, though most of the data is there.
    wait_status 'any(.volumes[]; .wipe.doneBytes >= 131072)'
    guest_cut_power
    cmp -n 65536 "$(guest_disk_file victim)" /dev/zero
    grep -qaF secret "$(guest_disk_file victim)"

    # The unit starts by itself.
    guest_boot
    wait_state "$pv" Wiping
    equal "$(pv_list | jq -r '.items[] | "\(.metadata.uid) \(.status.phase)"')" "$PV_UID Released"

    # Even with the PV gone, the ledger remembers what the disk holds.
    guest_cut_power
    pv_delete "$pv"
    wait_for pv_absent "$pv"
    guest_boot
    wait_disk victim Held
    grep -qaF secret "$(guest_disk_file victim)"
    equal "$(pv_count)" 0

    unit_select 'serials: [victim]'
    guest systemctl restart localvol
    wait_disk victim Held
    agent_command release victim --wipe --yes
    disk_pv victim
    guest_disk_is_zero victim
}
