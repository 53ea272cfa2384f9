# shellcheck shell=bash
# The agent under test, $LOCALVOL. Every function acts on the agent named $AGENT, which keeps its state, log and
# port in $WORK/$AGENT. For a second one: AGENT=b NODE=$NODE-b CONFIG=$WORK/b.yaml agent_start; AGENT=b wait_ready.

# config_write: replaces $CONFIG with standard input, in one step.
config_write() { cat >"$CONFIG.new" && mv "$CONFIG.new" "$CONFIG"; }

# config_class [CLASS LINE...] [-- TOP-LEVEL LINE...]: a configuration with $CLASS on $DISKS.
config_class() {
    local line indent='    ' text="storageClassMap:"$'\n'"  $CLASS:"$'\n'"    hostDir: $DISKS"
    for line; do
        if [[ $line == -- ]]; then indent=''; else text+=$'\n'$indent$line; fi
    done
    config_write <<<"$text"
}

# agent_start [FLAG...]: does not wait. It runs under the ServiceAccount, unless $AGENT_KUBECONFIG names another file.
# With $AGENT_UPTIME, it finds that the node started so many seconds ago.
agent_start() {
    local dir=$WORK/$AGENT
    process_ended "$dir/agent" || fail "agent $AGENT is running already" || return
    mkdir -p "$dir"
    free_port >"$dir/port"
    process_start "$dir/agent" ${AGENT_UPTIME:+unshare --time --monotonic $((AGENT_UPTIME - $(cut -d. -f1 /proc/uptime)))} env no_proxy=127.0.0.1 "$LOCALVOL" run --config "$CONFIG" --node-name "$NODE" --namespace localvol \
        --kubeconfig "${AGENT_KUBECONFIG:-$LOCALVOL_CLUSTER/agent.kubeconfig}" --state-dir "$dir/state" \
        --listen-address "127.0.0.1:$(<"$dir/port")" "$@"
}

# Fails unless SIGTERM ends it with status 0.
agent_stop() {
    process_stop "$WORK/$AGENT/agent" TERM && { ((EXIT_STATUS == 0)) || fail "the agent exited with status $EXIT_STATUS"; }
}

agent_kill() { process_stop "$WORK/$AGENT/agent" KILL; }
agent_restart() { agent_stop && agent_start "$@"; }
agent_alive() { process_alive "$WORK/$AGENT/agent"; }
agent_pid() { process_id "$WORK/$AGENT/agent"; }
agent_signal() { agent_alive && kill "-$1" "$(agent_pid)"; }
agent_state_dir() { echo "$WORK/$AGENT/state"; }
agent_log() { cat "$WORK/$AGENT/agent.log"; }

# agent_command COMMAND [ARGUMENT...]: an operator's command, such as `release`. Its --wipe comes with --yes.
agent_command() {
    local consent=()
    [[ " $* " != *" --wipe "* ]] || consent=(--yes)
    "$LOCALVOL" "$@" "${consent[@]}" --state-dir "$WORK/$AGENT/state"
}
agent_status() { agent_command status --json; }

# agent_http PATH [CURL OPTION...]: fails on an error status.
agent_http() { curl -q -sS --noproxy '*' --max-time 30 --fail-with-body "${@:2}" "http://127.0.0.1:$(<"$WORK/$AGENT/port")$1"; }

# wait_log TEXT
wait_log() { wait_for grep -qF -- "$1" "$WORK/$AGENT/agent.log"; }

# wait_status FILTER
wait_status() { wait_json "$1" agent_status >/dev/null; }
wait_ready() { wait_status .ready; }

# A jq filter for the volumes that have this PV name, path, or last part of a path.
volume_filter() {
    local key=${1//\\/\\\\}
    key=${key//\"/\\\"}
    echo "(\"${key//$'\n'/\\n}\" as \$key | .volumes[] | select(.name == \$key or (\"/\" + .path | endswith(\"/\" + \$key))))"
}

# wait_state VOLUME STATE [REASON]: the last two are regular expressions. Wait for the agent's verdict in this way
# before asserting that something did not happen.
wait_state() {
    wait_status "any($(volume_filter "$1"); (.state | test(\"^($2)\$\")) and (.reason // \"\" | test(\"^(${3:-.*})\$\")))"
}

# volume_get VOLUME FILTER
volume_get() { agent_status | jq -cr "$(volume_filter "$1") | $2"; }
