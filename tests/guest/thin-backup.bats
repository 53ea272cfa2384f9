#!/usr/bin/env bats
# Thin volumes under the units of the package, by the steps of docs/getting-started/backup.md.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/thin

setup() { guest_test_begin && unit_install; }

teardown() {
    kubectl delete statefulset postgres --namespace "$NAMESPACE" --ignore-not-found --wait=false
    guest_sh 'journalctl --no-pager --unit localvol-csi --lines 20; systemctl stop localvol-csi' || true
    guest_test_end
}

# Each block runs in this test's namespace and class. The guest has no PostgreSQL, and no network for pods.
block() {
    docs_block "getting-started/$1" "$2" | sed -E "s/(^ *|\\$\()kubectl /&--namespace $NAMESPACE /; s/(storageClassName:) db/\1 $CLASS/
        s|^( *)containers:|\1hostNetwork: true\n&|; s|image: busybox|image: '$TOOLBOX_IMAGE'|
        s|image: postgres.*|image: $TOOLBOX_IMAGE\n          command: [sh, -c, 'cat /data/table; trap exit TERM; sleep 1d \& wait']|"
}

follow() { eval "$(block "$@")"; }

# table CLAIM: its path in the guest.
table() { echo "/var/lib/kubelet/pods/*/volumes/kubernetes.io~csi/$(claim_volume "$1")/mount/table"; }

take_snapshot() {
    snapshots_define
    snapshot_take monday data-postgres-0
    api PATCH "$(snapshot_path monday)/status" '{"status": {"restoreSize": "1Gi"}}' >/dev/null
}

@test "a StatefulSet's claim is snapshotted, read beside it and put back, within its limits on I/O" {
    GUEST_DISK_SIZE=4200M guest_disk_plug a nvme
    class_create_dynamic "$CLASS"
    guest_kubelet_start
    thin_start 'ioLimits: {readIOPS: 5000}'
    guest systemctl start localvol-csi
    block first-database postgres.yaml >"$WORK/postgres.yaml"
    cd "$WORK"
    follow first-database start
    guest_sh "cd \$(dirname $(table data-postgres-0)); echo monday >table
        grep \"^\$(mountpoint --fs-devno .) .*riops=5000\" /sys/fs/cgroup/kubepods.slice/io.max"

    take_snapshot
    guest_sh "echo tuesday >$(table data-postgres-0); systemctl restart localvol-csi"
    follow backup restore
    follow backup reader
    equal "$(guest_sh "cat $(table data-monday) $(table data-postgres-0)" | xargs)" "monday tuesday"

    follow backup go-back
    follow backup clean-up
    kubectl --namespace "$NAMESPACE" rollout status statefulset/postgres
    equal "$(guest_sh "cat $(table data-postgres-0)")" monday
}
