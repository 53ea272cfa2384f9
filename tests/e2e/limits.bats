#!/usr/bin/env bats
# Input at and past the stated limits, and as people save it.

load ../lib/e2e

# From here on, the program under test has 64 MiB for its heap and its threads' stacks.
cap_memory() {
    printf '#!/bin/sh\nulimit -d 65536\nexec "%s" "$@"\n' "$LOCALVOL" >"$WORK/capped"
    chmod +x "$WORK/capped"
    LOCALVOL=$WORK/capped
}

# refused TEXT: of the configuration on standard input.
refused() {
    config_write
    run "$LOCALVOL" check-config "$CONFIG"
    equal "$status" 2
    contains "$output" "$1"
}

@test "a configuration that is too large, too deep or an alias bomb is refused under a memory cap" {
    cap_memory
    refused "limit of $((4 << 20)) bytes" < <(head -c 100M /dev/zero | tr '\0' '#')
    refused 64 < <(printf 'storageClassMap: ' && head -c 1M /dev/zero | tr '\0' '[')
    refused alias < <(
        echo 'x-0: &a0 [a, a, a, a, a, a, a, a, a, a]'
        for i in {1..30}; do echo "x-$i: &a$i [$(printf "*a$((i - 1)), %.0s" {1..10})]"; done
    )
}

@test "a directory of over 10,000 entries is refused under a memory cap, and the other class carries on" {
    cap_memory
    mkdir "$WORK/crowd"
    (cd "$WORK/crowd" && touch {1..10001})
    config_write <<<"storageClassMap: {$CLASS: {hostDir: $DISKS}, crowd: {hostDir: $WORK/crowd}}"
    disk_link a
    agent_start
    wait_status "any(.warnings[]; contains(\"$WORK/crowd\") and test(\"10,?000\"))"
    wait_state a Available
    equal "$(agent_status | jq '.volumes | length')" 1
}

@test "an endless object from the API server is refused under a memory cap" {
    cap_memory
    port=$(free_port)
    # shellcheck disable=SC2016 # for Perl to expand
    process_start "$WORK/server" perl -MIO::Socket::INET -e '
        $SIG{PIPE} = "IGNORE";
        my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 64) or die;
        while (my $client = $server->accept) {
            sysread $client, my $request, 65536;
            print $client qq(HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"items": [{"padding": ");
            print $client "x" x 65536 or last for 1 .. 2000;
        }' "$port"
    cat >"$WORK/kubeconfig" <<YAML
current-context: c
contexts: [{name: c, context: {cluster: c, user: c}}]
clusters: [{name: c, cluster: {server: "http://127.0.0.1:$port"}}]
users: [{name: c, user: {token: none}}]
YAML
    config_class
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start
    wait_status 'any(.problems[]; contains("16 MiB"))'
}

@test "slow and oversized requests to the HTTP endpoint stall nothing" {
    config_class
    agent_start
    wait_ready
    port=$(<"$WORK/main/port")
    for _ in {1..8}; do
        exec {slow}<>"/dev/tcp/127.0.0.1/$port"
        printf 'GET /metrics HTTP/1.1\r\nHost: ' >&"$slow"
    done
    not agent_http /metrics -H "X-Padding: $(head -c 100000 /dev/zero | tr '\0' x)"
    not agent_http /ready --data-binary @<(head -c 20M /dev/zero)

    disk_link a
    wait_pv "$(pv_name a)"
    contains "$(agent_http /metrics)" "localvol_ready 1"
}

@test "a kubeconfig in UTF-16 with CRLF, a comment and a document marker works" {
    (printf '# saved on Windows\n---\n' && cat "$LOCALVOL_CLUSTER/agent.kubeconfig") |
        sed 's/$/\r/' | iconv -t UTF-16 >"$WORK/kubeconfig"
    config_class
    disk_link a
    AGENT_KUBECONFIG=$WORK/kubeconfig agent_start
    wait_pv "$(pv_name a)"
}

@test "a hostile entry name stays text in the log, the metrics, the table and Events" {
    name=$'a"} 1\n\e[2Jb\\%s'
    config_class
    mkfs.ext4 -q "$(disk_link "$name")"
    agent_start
    wait_status 'any(.volumes[]; .state == "Held")'
    wait_event "$NODE" '.message | contains("a\"} 1\\x0a\\x1b[2Jb\\%s")'

    for text in "$(agent_log)" "$(agent_command status)"; do
        contains "$text" 'a"} 1\x0a\x1b[2Jb\%s'
        [[ $text != *$'\e'* ]]
    done
    contains "$(agent_http /metrics | grep '^localvol_volume_state')" 'a\"} 1\\x0a\\x1b[2Jb\\%s",state="Held"'
}
