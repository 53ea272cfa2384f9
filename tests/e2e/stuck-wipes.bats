#!/usr/bin/env bats
# Mounts whose wipe a tenant or the host has got in the way of.
# shellcheck disable=SC2154 # tenant_arrives sets $pv

load ../lib/hazards

teardown() {
    fsfreeze --unfreeze "$DISKS/a" 2>/dev/null || true
    e2e_teardown
}

@test "a btrfs root that its tenant made read-only comes back writable" {
    config_class
    disk_mount a 128M btrfs
    tenant_arrives
    echo tenant-secret >"$DISKS/a/file"
    btrfs property set -ts "$DISKS/a" ro true
    claim_delete
    wait_emptied
    equal "$(btrfs property get -ts "$DISKS/a" ro)" ro=false
}

@test "a frozen mount says so, and is wiped once it is thawed" {
    tenant_tree
    fsfreeze --freeze "$DISKS/a"
    claim_delete
    wait_state a Waiting WipeStalled
    contains "$(volume_get a .remedy)" "fsfreeze --unfreeze"
    wait_log "may be frozen"
    fsfreeze --unfreeze "$DISKS/a"
    wait_emptied
}

@test "a wipe that is called off while the mount is frozen takes nothing at the thaw" {
    tenant_tree
    fsfreeze --freeze "$DISKS/a"
    claim_delete
    wait_log "wiping $DISKS/a"
    policy_set Retain
    wait_state a Retained
    fsfreeze --unfreeze "$DISKS/a"
    agent_stop
    tree_intact
}

@test "a root that is on record in the first version opens, and is recorded in full" {
    config_class
    disk_mount a 320M xfs
    xfs_io -c 'extsize 1m' "$DISKS/a"
    pv=$(pv_name a)
    agent_start
    wait_state a Available
    agent_stop
    pv_patch "$pv" '{"metadata": {"annotations": {"localvol.io/root": "v1 0 0 755 0"}}}'
    rm "$(agent_state_dir)/ledger"
    agent_start
    wait_for ledger_says '.root | startswith("v2 ")'

    claim_bind "$pv"
    wait_state a Claimed
    xfs_io -c 'extsize 16m' "$DISKS/a"
    claim_delete
    wait_emptied
    contains "$(xfs_io -c extsize "$DISKS/a")" "[1048576]"
}
