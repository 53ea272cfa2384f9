# shellcheck shell=bash
# One test's share of the sandbox and of the control plane.

# work_begin [ID]: picks names that no other test has, and makes the directories.
# shellcheck disable=SC2034
work_begin() {
    [[ -d ${LOCALVOL_SANDBOX:-} ]] || fail "Not in a sandbox: use tests/run, or tests/lib/in-sandbox COMMAND." || return
    printf -v ID t%08x "$SRANDOM"
    ID=${1:-$ID}
    WORK=$LOCALVOL_SANDBOX/$ID
    NODE=$ID-node CLASS=$ID-class NAMESPACE=$ID AGENT=main
    DISKS=$WORK/disks CONFIG=$WORK/etc/discovery.yaml
    mkdir -p "$DISKS" "$WORK/etc"
}

work_print_logs() {
    local log agent
    for log in "$WORK"/*/agent.log; do
        [[ -f $log ]] || continue
        agent=${log%/*}
        echo "--- log of agent ${agent##*/}"
        tail -n 60 "$log"
        process_ended "$agent/agent" || timeout 10 "$LOCALVOL" status --state-dir "$agent/state" 2>&1 || true
    done
}

# Processes go first, so that none sees its disks vanish.
work_end() {
    [[ -n ${WORK:-} ]] || return 0
    processes_kill "$WORK"
    [[ -z ${LOCALVOL_CLUSTER:-} ]] || objects_delete || true
    disks_remove || return
    rm -rf --one-file-system "$WORK" 2>/dev/null || true
}
