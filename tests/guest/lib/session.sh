# shellcheck shell=bash
# The life of the guest and its control plane, and each test's share of them.

# guest_up DIRECTORY: boots a new guest, with a control plane of its own. Both start at once, to save time.
guest_up() {
    export GUEST_DIR=$1
    programs_find && guest_create && guest_power_on || return
    ln -s "$(cluster_directory)" "$GUEST_DIR/cluster"
    guest_use "$GUEST_DIR"
    cluster_start "$LOCALVOL_CLUSTER" && guest_connect
}

# guest_use DIRECTORY: points the harness at a guest that is up.
guest_use() {
    export GUEST_DIR=$1 LOCALVOL_SANDBOX=$1/work
    LOCALVOL_CLUSTER=$(readlink "$1/cluster") || fail "No guest is up in $1." || return
    export LOCALVOL_CLUSTER
    mkdir -p "$LOCALVOL_SANDBOX"
    programs_find
}

guest_down() {
    [[ -f $GUEST_DIR/relay ]] || return 0
    guest_cut_power
    if LOCALVOL_CLUSTER=$(readlink "$GUEST_DIR/cluster"); then
        cluster_stop
    fi
    rm -rf --one-file-system "$GUEST_DIR"
}

# Gives the test its own $NODE, $CLASS and $NAMESPACE; of these only the namespace exists yet.
guest_test_begin() {
    GUEST_TEST_BEGAN=$EPOCHSECONDS
    work_begin && namespace_create || return
    guest_is_running || guest_boot
}

guest_print_logs() {
    echo "--- the guest"
    guest_sh 'timeout 20 localvol status 2>&1 || true; lsblk --output NAME,TYPE,SIZE,SERIAL,MOUNTPOINT
        journalctl --quiet --no-hostname --since '"@${GUEST_TEST_BEGAN:-0}"' --lines 50 --unit localvol
        journalctl --quiet --no-hostname --since '"@${GUEST_TEST_BEGAN:-0}"' --lines 15 --unit kubelet'
    tail -n 15 "$GUEST_DIR/console.log"
}

# Leaves the guest with no pod, agent, ledger, mapping or disk.
guest_test_end() {
    guest_is_running || guest_boot || return
    [[ -n ${BATS_TEST_COMPLETED:-} || -z ${BATS_TEST_NAME:-} ]] || guest_print_logs || true
    guest_sh 'reset-kubelet; reset-storage' && guest_disks_remove && work_end
}
