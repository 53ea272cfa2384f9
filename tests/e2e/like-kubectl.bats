#!/usr/bin/env bats
# Kubeconfigs that are put to both kubectl and localvol.

load ../lib/e2e

setup() {
    work_begin
    URL=$(<"$LOCALVOL_CLUSTER/url")
    TOKEN=$(sed -n 's/.*token: "\(.*\)".*/\1/p' "$LOCALVOL_CLUSTER/admin.kubeconfig")
    CLUSTER="cluster: {server: '$URL', certificate-authority: $LOCALVOL_CLUSTER/ca.crt}"
    ACCOUNT="user: {token: '$TOKEN'}"
}

# verdicts LINE...: whether kubectl, and then localvol, can read the cluster with that kubeconfig.
verdicts() {
    local theirs=takes ours=takes
    printf '%s\n' "$@" >"$WORK/kubeconfig"
    # The variable keeps kubectl from its default server.
    KUBERNETES_MASTER=$URL "$KUBEBUILDER_ASSETS/kubectl" --kubeconfig "$WORK/kubeconfig" get --raw "$PVS" </dev/null >/dev/null || theirs=refuses
    "$LOCALVOL" status --cluster --kubeconfig "$WORK/kubeconfig" >/dev/null || ours=refuses
    echo "kubectl $theirs, localvol $ours"
}

taken() { equal "$(verdicts "$@")" "kubectl takes, localvol takes" || fail "with: $*"; }
refused() { equal "$(verdicts "$@")" "kubectl refuses, localvol refuses" || fail "with: $*"; }

# named CLUSTER USER [LINE...]
named() {
    printf '%s\n' "current-context: x" "contexts: [{name: x, context: {cluster: c, user: u}}]" \
        "clusters: [{name: c, $1}]" "users: [{name: u, $2}]" "${@:3}"
}

@test "a name that is left out finds the entry that has none" {
    entries=("clusters: [{name: c, $CLUSTER}]" "users: [{name: u, $ACCOUNT}]")
    taken "${entries[@]}" "contexts: [{context: {cluster: c, user: u}}]"
    taken "${entries[@]}" "current-context: ''" "contexts: [{name: x}, {name: '', context: {cluster: c, user: u}}]"
    taken "clusters: [{$CLUSTER}]" "users: [{$ACCOUNT}]"
    taken "clusters: [{name: c, $CLUSTER}]" "users: [{$ACCOUNT}]" "current-context: x" "contexts: [{name: x, context: {cluster: c}}]"

    # A guess could lead to another cluster.
    refused "${entries[@]}" "contexts: [{name: x, context: {cluster: c, user: u}}]"
    refused "${entries[@]}" "current-context: x" "contexts: [{context: {cluster: c, user: u}}]"
}

@test "what is repeated or left over is read as kubectl reads it" {
    taken "current-context: old" "$(named "$CLUSTER" "$ACCOUNT")"
    refused "$(named "$CLUSTER" "$ACCOUNT" "current-context: old")"
    taken "$(named "$CLUSTER" "$ACCOUNT" --- "current-context: old")"
    taken "$(named "$CLUSTER" "user: {Token: old, token: '$TOKEN'}")"
    taken "$(named "$CLUSTER" "$ACCOUNT" "users: [null, {name: u, $ACCOUNT}]")"
    taken "$(named "$CLUSTER" "user: {token: '$TOKEN', client-key: absent}")"
    taken "$(named "$CLUSTER" "user: {token: '$TOKEN', tokenFile: absent}")"
    refused "$(named "$CLUSTER" "user: {tokenFile: absent}")"
    taken "$(named "${CLUSTER/"$URL"/$URL/?timeout=1m#a}" "$ACCOUNT")"
}

@test "behind kubectl proxy the user need not exist" {
    port=$(free_port)
    process_start "$WORK/proxy" "$KUBEBUILDER_ASSETS/kubectl" --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig" proxy --port "$port"
    wait_for grep -q "Starting to serve" "$WORK/proxy.log"
    taken "$(named "cluster: {server: 'http://127.0.0.1:$port'}" "$ACCOUNT" "users: []")"
    refused "$(named "$CLUSTER" "$ACCOUNT" "users: []")"
}
