# shellcheck shell=bash
# A throwaway control plane on loopback. All of it lives in the directory $LOCALVOL_CLUSTER:
# admin.kubeconfig, agent.kubeconfig and agent.token (with the rights of the plain manifests), ca.crt, url, logs.

# Root keeps its own: the user who started the control plane could not remove root's directories from it.
kubectl_cache() { echo "${LOCALVOL_SANDBOX:-$LOCALVOL_CLUSTER}/.kubectl-cache"; }

kubectl() {
    "$KUBEBUILDER_ASSETS/kubectl" --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig" \
        --cache-dir "$(kubectl_cache)" "$@"
}

# kubernetes_from MINOR: whether the control plane is that release or a later one.
kubernetes_from() { (($(object_get /version '.minor | scan("[0-9]+")') >= $1)); }

needs_kubernetes() { kubernetes_from "$1" || skip "needs Kubernetes 1.$1"; }

# kubeconfig_print TOKEN
kubeconfig_print() {
    cat <<YAML
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "$(<"$LOCALVOL_CLUSTER/url")", certificate-authority: "$LOCALVOL_CLUSTER/ca.crt"}}]
users: [{name: test, user: {token: "$1"}}]
YAML
}

# account_token NAMESPACE NAME
account_token() {
    api POST "/api/v1/namespaces/$1/serviceaccounts/$2/token" '{"spec": {"expirationSeconds": 604800}}' | jq -er .status.token
}

# ca.crt is both the server's certificate and the authority for client certificates.
cluster_make_credentials() {
    local dir=$LOCALVOL_CLUSTER token
    token=$(openssl rand -hex 16)
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=localvol-test \
        -addext subjectAltName=IP:127.0.0.1,IP:127.1.0.1,DNS:kubernetes.default.svc \
        -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>"$dir/openssl.log" &&
        openssl ecparam -name prime256v1 -genkey -noout -out "$dir/accounts.key" || return
    echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
    kubeconfig_print "$token" >"$dir/admin.kubeconfig"
    printf '%s\n' "cacert = \"$dir/ca.crt\"" "capath = \"$dir\"" "header = \"Authorization: Bearer $token\"" >"$dir/curlrc"
}

etcd_start() {
    local dir=$LOCALVOL_CLUSTER peer
    peer=$(<"$dir/etcd-peer-url")
    process_start "$dir/etcd" "$KUBEBUILDER_ASSETS/etcd" --data-dir "$dir/etcd" \
        --listen-client-urls "$(<"$dir/etcd-url")" --advertise-client-urls "$(<"$dir/etcd-url")" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
}

apiserver_ready_or_ended() { api GET /readyz >/dev/null || process_ended "$LOCALVOL_CLUSTER/apiserver"; }

# Starts it, also again after apiserver_stop, on the same port and data.
apiserver_start() {
    local dir=$LOCALVOL_CLUSTER url
    url=$(<"$dir/url")
    process_start "$dir/apiserver" env GOGC=200 "$KUBEBUILDER_ASSETS/kube-apiserver" --etcd-servers "$(<"$dir/etcd-url")" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "${url##*:}" \
        --tls-cert-file "$dir/ca.crt" --tls-private-key-file "$dir/ca.key" --client-ca-file "$dir/ca.crt" \
        --token-auth-file "$dir/tokens.csv" --authorization-mode Node,RBAC --allow-privileged \
        --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$dir/accounts.key" \
        --service-account-signing-key-file "$dir/accounts.key" --service-cluster-ip-range 127.1.0.0/24 \
        --endpoint-reconciler-type none --disable-admission-plugins TaintNodesByCondition
    if ! WAIT=240 wait_for apiserver_ready_or_ended >/dev/null || process_ended "$dir/apiserver"; then
        tail -n 15 "$dir/etcd.log" "$dir/apiserver.log" >&2
        fail "The API server did not start."
    fi
}

apiserver_stop() { process_stop "$LOCALVOL_CLUSTER/apiserver" KILL; }

# With no kubelets, the node life-cycle controller would taint every Node and evict its pods.
controllers_start() {
    local dir=$LOCALVOL_CLUSTER
    local flags=(--kubeconfig "$dir/admin.kubeconfig" --secure-port 0 --leader-elect=false --kube-api-qps 500 --kube-api-burst 500)
    process_start "$dir/controller-manager" "$KUBEBUILDER_ASSETS/kube-controller-manager" "${flags[@]}" \
        --controllers '*,-nodelifecycle' --pvclaimbinder-sync-period 2s --flex-volume-plugin-dir "$dir/flex" \
        --service-account-private-key-file "$dir/accounts.key" --root-ca-file "$dir/ca.crt" \
        --cluster-signing-cert-file "$dir/ca.crt" --cluster-signing-key-file "$dir/ca.key"
    process_start "$dir/scheduler" "$KUBEBUILDER_ASSETS/kube-scheduler" "${flags[@]}"
}

cluster_is_own() { [[ $LOCALVOL_CLUSTER == "${WORK:-}/cluster" ]] || fail "call e2e_own_cluster first"; }

# etcd_backup [NAME]: copies etcd's data, with every write that has been answered. No connection breaks.
etcd_backup() {
    local dir=$LOCALVOL_CLUSTER copy=$LOCALVOL_CLUSTER/backup-${1:-etcd} pid status=0
    cluster_is_own && pid=$(process_id "$dir/etcd") && rm -rf "$copy" && kill -STOP "$pid" || return
    wait_for process_frozen "$pid" && cp -a --sparse=always "$dir/etcd" "$copy" || status=1
    kill -CONT "$pid" && return "$status"
}

# process_frozen PID: whether all of its threads have stopped.
process_frozen() { ! grep -hs '^State:' "/proc/$1"/task/*/status | grep -qv stopped; }

# etcd_restore [NAME]: takes the cluster back to that backup, revisions included. Ports and credentials stay.
etcd_restore() {
    local dir=$LOCALVOL_CLUSTER copy=$LOCALVOL_CLUSTER/backup-${1:-etcd} program
    cluster_is_own || return
    [[ -d $copy ]] || fail "there is no $copy; call etcd_backup first" || return
    for program in scheduler controller-manager apiserver etcd; do
        process_stop "$dir/$program" KILL || return
    done
    rm -rf "$dir/etcd" && cp -a --sparse=always "$copy" "$dir/etcd" && etcd_start && apiserver_start && controllers_start
}

# cluster_start DIRECTORY: exports LOCALVOL_CLUSTER.
cluster_start() {
    export LOCALVOL_CLUSTER=$1
    mkdir -p "$1" && chmod 700 "$1" || return
    echo "https://127.0.0.1:$(free_port)" >"$1/url"
    echo "http://127.0.0.1:$(free_port)" >"$1/etcd-url"
    echo "http://127.0.0.1:$(free_port)" >"$1/etcd-peer-url"
    cluster_make_credentials && etcd_start && apiserver_start && controllers_start || return
    kubectl create --validate=false -f "$ROOT/packaging/manifests/access.yaml" -f "$ROOT/packaging/manifests/crd.yaml" >/dev/null &&
        account_token localvol localvol >"$1/agent.token" || return
    kubeconfig_print "$(<"$1/agent.token")" >"$1/agent.kubeconfig"
    kubeconfig_print "$(account_token localvol localvol-controller)" >"$1/controller.kubeconfig"
    wait_for api GET "$INVENTORIES" >/dev/null || return
    WAIT=240 wait_for api GET /api/v1/namespaces/default/serviceaccounts/default >/dev/null
}

cluster_stop() {
    processes_kill "$LOCALVOL_CLUSTER"
    rm -rf "$LOCALVOL_CLUSTER"
}

# Prints a new directory for a control plane: in memory where possible, because etcd syncs every write.
cluster_directory() { mktemp -d /dev/shm/localvol-cluster.XXXXXX 2>/dev/null || mktemp -dt localvol-cluster.XXXXXX; }
