#!/usr/bin/env bats
# The credentials that docs/operating/security.md has an administrator make for the systemd units.

load ../lib/e2e

# As an administrator who reaches the server under a name that is not in its certificate.
as_administrator() {
    sed 's|server: "https://127.0.0.1|tls-server-name: 127.0.0.1, server: "https://localhost|' \
        "$LOCALVOL_CLUSTER/admin.kubeconfig" >"$WORK/admin.kubeconfig"
    env -C "$WORK" PATH="$KUBEBUILDER_ASSETS:$PATH" KUBECONFIG="$WORK/admin.kubeconfig" \
        KUBECACHEDIR="$(kubectl_cache)" "$@"
}

@test "a node's kubeconfig verifies the same name as the administrator's" {
    as_administrator "$ROOT/packaging/node-kubeconfig" "$NODE" >"$WORK/kubeconfig"
    contains "$(<"$WORK/kubeconfig")" https://localhost
    config_class
    disk_link a
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start
    wait_pv "$(pv_name a)"
}

@test "the controller's kubeconfig works, and holds nothing of the administrator's" {
    as_administrator sh -ec "$(docs_block operating/security controller-kubeconfig)"
    equal "$(stat -c %a "$WORK/controller.kubeconfig")" 600
    not grep -F "$(cut -d, -f1 "$LOCALVOL_CLUSTER/tokens.csv")" "$WORK/controller.kubeconfig"
    config_class
    CONTROLLER_KUBECONFIG=$WORK/controller.kubeconfig controller_start
    wait_leading
}
