#!/usr/bin/env bats
# SOCKS and HTTPS proxies, in front of the real API server. kubeconfig.bats has the plain HTTP one.

load ../lib/e2e

setup() {
    e2e_setup
    export AGENT_KUBECONFIG=$WORK/kubeconfig
    SERVER_PORT=$(sed 's/.*://' "$LOCALVOL_CLUSTER/url")
    PORT=$(free_port)
    cp "$LOCALVOL_CLUSTER/ca.crt" "$WORK/authority.crt"
    config_class "volumeMode: Block"
}

# proxy_start SCHEME [CERTIFICATE KEY]
proxy_start() {
    process_start "$WORK/proxy" "$BATS_TEST_DIRNAME/proxy" "$PORT" "$SERVER_PORT" "${@:2}"
    wait_for grep -q listening "$WORK/proxy.log"
    cat >"$AGENT_KUBECONFIG" <<YAML
current-context: x
contexts: [{name: x, context: {cluster: c, user: u}}]
users: [{name: u, user: {tokenFile: $LOCALVOL_CLUSTER/agent.token}}]
clusters:
  - name: c
    cluster:
      server: https://localhost:$SERVER_PORT
      tls-server-name: 127.0.0.1
      certificate-authority: authority.crt
      proxy-url: $1://ann:pass@127.0.0.1:$PORT
YAML
}

# The objects span many TLS records, of which the last must not be left waiting in a buffer.
cycles_with_large_objects() {
    local disk pv padding
    padding=$(printf '{"metadata": {"annotations": {"padding": "%0100000d"}}}' 0)
    disk=$(disk_link a) pv=$(pv_name a)
    claim_bind "$pv"
    pv_patch "$pv" "$padding"
    agent_restart
    wait_state a Claimed
    disk_fill "$disk"
    claim_delete
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}

@test "a SOCKS proxy gets the password, and resolves the server's name itself" {
    proxy_start socks5
    agent_start
    cycles_with_large_objects
    contains "$(<"$WORK/proxy.log")" "SOCKS ann:pass localhost:$SERVER_PORT"
}

@test "an HTTPS proxy is refused until the kubeconfig's authority covers it" {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$WORK/proxy.key" -out "$WORK/proxy.crt" 2>/dev/null
    proxy_start https "$WORK/proxy.crt" "$WORK/proxy.key"
    agent_start
    wait_status '(.ready | not) and any(.problems[]; test("certificate"))'
    not grep CONNECT "$WORK/proxy.log"

    cat "$WORK/proxy.crt" >>"$WORK/authority.crt"
    cycles_with_large_objects
    contains "$(<"$WORK/proxy.log")" "CONNECT localhost:$SERVER_PORT "
    contains "$(<"$WORK/proxy.log")" "Basic $(printf ann:pass | base64)"
    not grep -Ff "$LOCALVOL_CLUSTER/agent.token" "$WORK/proxy.log"
}
