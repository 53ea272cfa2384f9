#!/usr/bin/env bats
# etcd is restored under a running agent and controller, whose watches then hold versions from the future.
# bats file_tags=long

load ../lib/e2e

revision() { object_get "$CLASSES" .metadata.resourceVersion; }

# advance_to REVISION
advance_to() {
    local i missing=$(($1 - $(revision)))
    for ((i = 0; i < missing; i++)); do
        node_patch "{\"metadata\": {\"annotations\": {\"step\": \"$SRANDOM\"}}}"
    done
}

# Leaves the watches of PVs and claims at $FUTURE at most, and well ahead of the backup.
run_past_a_backup() {
    e2e_own_cluster
    config_class "volumeMode: Block"
    disk_link a
    agent_start
    CONFIG=$WORK/controller.yaml CLASS=$CLASS-dynamic config_class "provisioning: Directory"
    CONFIG=$WORK/controller.yaml controller_start
    wait_pv "$(pv_name a)"
    wait_leading
    etcd_backup

    advance_to $(($(revision) + 150))
    claim_bind "$(pv_name a)" lost
    wait_state a Claimed
    FUTURE=$(revision)
}

# The controller labels a claim of a dynamic class for its node, which it can only do if it sees class and claim.
make_changes() {
    claim_bind "$(pv_name a)" after
    class_create_dynamic "$CLASS-dynamic"
    CLASS=$CLASS-dynamic claim_create dynamic Filesystem
    claim_select dynamic
}

wait_changes_seen() {
    wait_status "any(.volumes[]; .claim == \"$NAMESPACE/after\")"
    wait_object "$(claim_path dynamic)" ".metadata.labels[\"localvol.io/node\"] == \"$NODE\""
}

@test "after a restore, the agent and the controller see changes below the versions that they knew" {
    run_past_a_backup
    etcd_restore
    object_absent "$(claim_path lost)"
    make_changes
    (($(revision) < FUTURE))
    wait_changes_seen
}

@test "the agent does so too if the restored cluster has passed those versions before it is reached" {
    run_past_a_backup
    agent_signal STOP
    etcd_restore
    make_changes
    advance_to $((FUTURE + 20))
    agent_signal CONT
    wait_changes_seen
}
