#!/usr/bin/env bats
# The guest is a real node, which the tests of the chart rely on.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

setup() { guest_test_begin; }

@test "a pod runs, and reaches the API server with its in-cluster configuration" {
    guest_kubelet_start
    guest_pod_run client 'trap exit TERM; echo "$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT"; sleep 1d & wait'
    guest_pod_wait client Running
    # The log is there before anything has been written to it.
    said() { guest_pod_log client | grep :; }
    address=$(wait_for said)

    # BusyBox cannot verify a certificate, so curl borrows the pod's network and credentials.
    run -0 guest_sh "cd /var/lib/kubelet/pods/*/volumes/kubernetes.io~projected/*
        curl --silent --fail --cacert ca.crt --oauth2-bearer \$(<token) https://$address/api"
    contains "$output" APIVersions
}
