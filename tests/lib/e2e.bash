# shellcheck shell=bash
# What a bats file loads: the harness, and a default setup and teardown. A file that defines its own calls e2e_setup
# and e2e_teardown from them.

# shellcheck source=tests/lib/all.sh
source "${BASH_SOURCE[0]%/*}/all.sh"

# Makes $NAMESPACE, the Node $NODE and the StorageClass $CLASS.
e2e_setup() { work_begin && namespace_create && node_create "$NODE" && class_create "$CLASS"; }

# Moves the test to a control plane that it may stop or damage.
e2e_own_cluster() { objects_delete && cluster_start "$WORK/cluster" && namespace_create && node_create && class_create; }

# An agent that died unnoticed fails the test too.
e2e_teardown() {
    local file status=0
    [[ -n ${WORK:-} ]] || return 0
    for file in "$WORK"/*/agent.pid; do
        [[ ! -f $file ]] || process_alive "${file%.pid}" || fail "an agent ended by itself" || status=1
    done
    [[ -n ${BATS_TEST_COMPLETED:-} && $status == 0 ]] || work_print_logs
    work_end && return "$status"
}

# For a test that installs the chart. What it made goes even if the release cannot.
chart_teardown() {
    local status=0
    chart_uninstall || status=1
    e2e_teardown && return "$status"
}

setup() { e2e_setup; }
teardown() { e2e_teardown; }
