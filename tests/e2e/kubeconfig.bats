#!/usr/bin/env bats
# Each kind of credential and connection, against the real API server. A PV appears only if lists and writes work.

load ../lib/e2e

ACCOUNT=system:serviceaccount:localvol:localvol

setup() {
    e2e_setup
    export AGENT_KUBECONFIG=$WORK/kube/config
    mkdir "$WORK/kube"
    URL=$(<"$LOCALVOL_CLUSTER/url")
    TRUST="certificate-authority: $LOCALVOL_CLUSTER/ca.crt"
    TOKEN=$(<"$LOCALVOL_CLUSTER/agent.token")
    config_class
}

# kubeconfig CLUSTER USER: the two are on lines 3 and 4.
kubeconfig() {
    cat >"$AGENT_KUBECONFIG.new" <<YAML
current-context: x
contexts: [{name: x, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {$1}}]
users: [{name: u, user: {$2}}]
YAML
    mv "$AGENT_KUBECONFIG.new" "$AGENT_KUBECONFIG"
}

# offers ENTRY
offers() { disk_link "$1" && wait_pv "$(pv_name "$1")"; }

# wait_problem PATTERN
wait_problem() { wait_status "(.ready | not) and any(.problems[]; test(\"$1\"; \"i\"))"; }

# certificate_create NAME SUBJECT [OPENSSL OPTION...]: NAME.crt and NAME.key, beside the kubeconfig.
certificate_create() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$2" "${@:3}" \
        -keyout "$WORK/kube/$1.key" -out "$WORK/kube/$1.crt" 2>/dev/null
}

client_create() { certificate_create client "$1" -CA "$LOCALVOL_CLUSTER/ca.crt" -CAkey "$LOCALVOL_CLUSTER/ca.key"; }

# relay_start MODE ADDRESS: sets $PORT.
relay_start() {
    PORT=$(free_port)
    process_start "$WORK/relay" "$ROOT/tests/lib/relay" "$1" "$2" "$PORT" "${URL##*:}"
    wait_for grep -q listening "$WORK/relay.log"
}

# agent_start_under COMMAND...: with no --kubeconfig.
agent_start_under() {
    mkdir -p "$WORK/$AGENT"
    process_start "$WORK/$AGENT/agent" "$@" "$LOCALVOL" run --config "$CONFIG" --node-name "$NODE" --namespace localvol \
        --state-dir "$(agent_state_dir)" --listen-address "127.0.0.1:$(free_port)"
}

# plugin_create: it prints the status that is in the file `status`, and counts its runs in `runs`.
plugin_create() {
    cat >"$WORK/kube/plugin" <<'SCRIPT'
#!/bin/sh
cd "${0%/*}" && echo "$1 $GREETING $KUBERNETES_EXEC_INFO" >>runs && status=$(cat status) || exit
printf '{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1", "status": %s}' "$status"
SCRIPT
    chmod +x "$WORK/kube/plugin"
    kubeconfig "server: '$URL', $TRUST" "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin,
        args: [hello], env: [{name: GREETING, value: there}], provideClusterInfo: true}"
}

@test "a token file is read again when it rotates, and never logged" {
    echo expired-token >"$WORK/kube/token"
    kubeconfig "server: '$URL', $TRUST" "tokenFile: token"
    agent_start -v=9
    wait_problem 401
    echo "$TOKEN" >"$WORK/kube/token"
    offers a
    not grep -F -e expired-token -e "$TOKEN" "$WORK/$AGENT/agent.log"
}

@test "a client certificate in files is read again when it rotates" {
    client_create nobody
    kubeconfig "server: '$URL', $TRUST" "client-certificate: client.crt, client-key: client.key"
    agent_start
    wait_problem "nobody|permission|forbidden"
    client_create "$ACCOUNT"
    offers a
}

@test "a client certificate and an authority inline" {
    client_create "$ACCOUNT"
    kubeconfig "server: '$URL', certificate-authority-data: $(base64 -w0 "$LOCALVOL_CLUSTER/ca.crt")" \
        "client-certificate-data: $(base64 -w0 "$WORK/kube/client.crt"), client-key-data: $(base64 -w0 "$WORK/kube/client.key")"
    agent_start
    offers a
}

@test "a plugin's failure is reported, and its token is used once it works" {
    plugin_create
    agent_start
    wait_problem "plugin.*exited with status 1"
    jq -n --arg token "$TOKEN" '{token: $token}' >"$WORK/kube/status"
    offers a
    contains "$(<"$WORK/kube/runs")" "hello there {"
    contains "$(<"$WORK/kube/runs")" "\"server\":\"$URL\""

    runs=$(wc -l <"$WORK/kube/runs")
    offers b
    equal "$(wc -l <"$WORK/kube/runs")" "$runs"
}

@test "a plugin gives a certificate" {
    plugin_create
    client_create "$ACCOUNT"
    jq -n --rawfile crt "$WORK/kube/client.crt" --rawfile key "$WORK/kube/client.key" \
        '{clientCertificateData: $crt, clientKeyData: $key, expirationTimestamp: (now + 600 | todate)}' >"$WORK/kube/status"
    agent_start
    offers a
}

@test "impersonation is honoured, and an edited kubeconfig is followed" {
    admin=$(cut -d, -f1 "$LOCALVOL_CLUSTER/tokens.csv")
    kubeconfig "server: '$URL', $TRUST" "token: '$admin', as: nobody"
    agent_start
    wait_problem "nobody|permission|forbidden"
    kubeconfig "server: '$URL', $TRUST" "token: '$admin', as: '$ACCOUNT'"
    offers a
}

@test "a wrong authority is refused until it is replaced" {
    certificate_create other localvol-other
    kubeconfig "server: '$URL', certificate-authority: other.crt" "token: $TOKEN"
    disk_link a
    # The right authority is on offer as the system's, and must not count.
    SSL_CERT_FILE=$LOCALVOL_CLUSTER/ca.crt agent_start
    wait_problem certificate
    pv_absent "$(pv_name a)"
    cat "$LOCALVOL_CLUSTER/ca.crt" >>"$WORK/kube/other.crt"
    wait_pv "$(pv_name a)"
}

@test "with no authority the server is still verified, unless the kubeconfig says otherwise" {
    kubeconfig "server: '$URL'" "token: $TOKEN"
    agent_start
    wait_problem certificate
    kubeconfig "server: '$URL', insecure-skip-tls-verify: true" "token: $TOKEN"
    offers a
}

@test "tls-server-name is the name that is verified" {
    kubeconfig "server: '$URL', $TRUST, tls-server-name: wrong.invalid" "token: $TOKEN"
    agent_start
    wait_problem wrong.invalid
    kubeconfig "server: '$URL', $TRUST, tls-server-name: kubernetes.default.svc" "token: $TOKEN"
    offers a
}

@test "a server on IPv6" {
    grep -qs '^0*1 ' /proc/net/if_inet6 || skip "this machine has no IPv6 loopback"
    relay_start plain ::1
    kubeconfig "server: 'https://[::1]:$PORT', $TRUST, tls-server-name: 127.0.0.1" "token: $TOKEN"
    agent_start
    offers a
}

@test "proxy-url is used, with its password, whatever no_proxy says" {
    relay_start connect 127.0.0.1
    kubeconfig "server: '$URL', $TRUST, proxy-url: 'http://ann:pass@127.0.0.1:$PORT'" "token: $TOKEN"
    agent_start
    offers a
    contains "$(<"$WORK/relay.log")" "CONNECT ${URL#https://} "
    contains "$(<"$WORK/relay.log")" "Basic $(printf ann:pass | base64)"
    not grep -F "$TOKEN" "$WORK/relay.log"
}

@test "HTTPS_PROXY is used, but never for loopback" {
    relay_start connect 127.0.0.1
    kubeconfig "server: '$URL', $TRUST" "token: $TOKEN"
    agent_start_under env -u no_proxy -u NO_PROXY HTTPS_PROXY="127.0.0.1:$PORT" KUBECONFIG="$AGENT_KUBECONFIG"
    offers a
    not grep CONNECT "$WORK/relay.log"

    kubeconfig "server: 'https://api.invalid', $TRUST, tls-server-name: 127.0.0.1" "token: $TOKEN"
    offers b
    wait_for grep -F "CONNECT api.invalid:443 " "$WORK/relay.log"
}

@test "a server behind a path prefix" {
    port=$(free_port)
    process_start "$WORK/gateway" "$KUBEBUILDER_ASSETS/kubectl" --kubeconfig "$LOCALVOL_CLUSTER/agent.kubeconfig" \
        proxy --address 127.0.0.1 --port "$port" --api-prefix /clusters/one/
    kubeconfig "server: 'http://127.0.0.1:$port/clusters/one/'" ""
    agent_start
    offers a
}

@test "KUBECONFIG merges a list of files" {
    kubeconfig "server: '$URL', $TRUST" "token: overridden"
    echo "$TOKEN" >"$WORK/token"
    echo "users: [{name: u, user: {tokenFile: token}}]" >"$WORK/first"
    agent_start_under env KUBECONFIG="$WORK/missing:$WORK/first:$AGENT_KUBECONFIG"
    offers a
}

@test "in a cluster, the account is read again when the kubelet swaps it" {
    account=$WORK/account
    mkdir -p "$account"/{..old,..new}
    echo expired-token >"$account/..old/token"
    echo "$TOKEN" >"$account/..new/token"
    cp "$LOCALVOL_CLUSTER/ca.crt" "$account/..old"
    cp "$LOCALVOL_CLUSTER/ca.crt" "$account/..new"
    ln -s ..old "$account/..data"
    ln -s ..data/token ..data/ca.crt "$account"

    # shellcheck disable=SC2016 # the inner shell expands these
    agent_start_under env -u KUBECONFIG KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT="${URL##*:}" \
        unshare --mount sh -c 'at=/var/run/secrets/kubernetes.io/serviceaccount
            mount -t tmpfs run /var/run && mkdir -p $at && mount --bind "$0" $at && exec "$@"' "$account"
    wait_problem 401
    ln -s ..new "$account/..next"
    mv -T "$account/..next" "$account/..data"
    offers a
}

# refused CAUSE [FLAG...]
refused() {
    run timeout 60 env -u KUBECONFIG -u KUBERNETES_SERVICE_HOST "$LOCALVOL" run --config "$CONFIG" --node-name "$NODE" \
        --state-dir "$WORK/state" --listen-address "127.0.0.1:$(free_port)" "${@:2}"
    contains "$output" "$1"
    equal "$status" 2
}

@test "a bad kubeconfig exits 2 with file, line and cause" {
    flags=(--kubeconfig "$AGENT_KUBECONFIG")
    refused "no API server is configured"
    refused "$AGENT_KUBECONFIG: No such file" "${flags[@]}"
    printf 'current-context: x\n\tusers: []\n' >"$AGENT_KUBECONFIG"
    refused "$AGENT_KUBECONFIG:2:" "${flags[@]}"
    echo "current-context: x" >"$AGENT_KUBECONFIG"
    refused "$AGENT_KUBECONFIG:1: current-context: there is no context named \"x\"" "${flags[@]}"
    kubeconfig "server: '$URL', certificate-authority: absent" ""
    refused "$AGENT_KUBECONFIG:3: certificate-authority: cannot open $WORK/kube/absent" "${flags[@]}"
    kubeconfig "server: '$URL'" "auth-provider: {name: oidc}"
    refused "$AGENT_KUBECONFIG:4: auth-provider: is not supported" "${flags[@]}"
}
