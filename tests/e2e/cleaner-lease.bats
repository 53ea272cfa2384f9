#!/usr/bin/env bats
# A cleaner command writes only while the agent lets it, whatever becomes of the agent.
# shellcheck disable=SC2034,SC2154 # $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

# A wipe by a daemon that has shed all ties to its command, and writes a new number to the disk all the time.
daemon_under_way() {
    cat >"$WORK/daemon" <<SH
trap '' TERM HUP
exec 40>&- 41>&- &>/dev/null
echo \$\$ >"$WORK/started"
for ((i = 0; ; i++)); do
    [[ -d $WORK ]] || exit
    echo "\$i" | dd of="\$LOCAL_PV_BLKDEVICE" conv=fsync
    sleep 0.02
done
SH
    cleaner_script <<<"setsid -f bash '$WORK/daemon'"
    tenant_block "blockCleanerCommand: [$WORK/cleaner]"
    claim_delete
    wait_for test -s "$WORK/started"
    daemon=$(<"$WORK/started")
    echo "$daemon $(process_start_time "$daemon")" >"$WORK/daemon.pid"
    wait_for not disk_intact
}

retain() { pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'; }

@test "the agent is stopped and the PV set to Retain: the command writes no more" {
    daemon_under_way
    agent_signal STOP
    wait_for process_frozen "$daemon"
    retain
    sum=$(disk_sum "$disk")

    # The lease is still good for a while, and until then the agent could not know better.
    lease_end=$((SECONDS + 6))
    wait_for eval "((SECONDS > $lease_end))"
    disk_intact
    agent_signal CONT
    wait_state a Retained
    wait_for process_ended "$WORK/daemon"
    disk_intact
}

@test "the agent is killed and the PV set to Retain: the command writes no more" {
    daemon_under_way
    agent_kill
    WAIT=4 wait_for process_ended "$WORK/daemon"
    retain
    sum=$(disk_sum "$disk")
    agent_start
    wait_state a Retained
    disk_intact
}

@test "the PV is set to Retain under a running agent: the command ends, though it ignores SIGTERM" {
    daemon_under_way
    retain
    wait_state a Retained
    WAIT=4 wait_for process_ended "$WORK/daemon"
    still_released
}
