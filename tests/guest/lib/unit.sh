# shellcheck shell=bash
# The agent as localvol.service, from the Debian package. The common wait_state, wait_status and volume_get work on it.

# Tests ask for the status all the time, and the program is slow to start under emulation. So the package's copy on
# this machine asks, through the forwarded socket.
agent_command() {
    if [[ $1 == status && -x $GUEST_DIR/package/usr/bin/localvol ]]; then
        "$GUEST_DIR/package/usr/bin/localvol" "$@" --state-dir "$GUEST_DIR"
    else
        guest localvol "$@"
    fi
}

# Prints the path of the package: $LOCALVOL_DEB, or else one made in the build directory.
unit_package() {
    if [[ -n ${LOCALVOL_DEB:-} ]]; then
        echo "$LOCALVOL_DEB"
    else
        "$ROOT/tests/packaging/package" deb
    fi
}

unit_install() {
    local package
    # For what runs on this machine, such as the controller.
    LOCALVOL=${LOCALVOL:-$GUEST_DIR/package/usr/bin/localvol}
    guest test ! -x /usr/bin/localvol || return 0
    package=$(unit_package) && dpkg-deb --extract "$package" "$GUEST_DIR/package" && guest dpkg --install "$(guest_share "$package")" >/dev/null
}

# unit_configure: replaces the configuration with standard input, in one step.
unit_configure() { guest_sh 'cat >/etc/localvol/new; mv /etc/localvol/new /etc/localvol/discovery.yaml'; }

# unit_class LINE... [-- TOP-LEVEL LINE...]: a configuration with $CLASS alone.
unit_class() {
    local line indent='    ' text="storageClassMap:"$'\n'"  $CLASS:"
    for line; do
        if [[ $line == -- ]]; then indent=''; else text+=$'\n'$indent$line; fi
    done
    unit_configure <<<"$text"
}

# Starts it as $NODE, and waits until it is ready.
unit_start() {
    guest_kubeconfig "{token: $(<"$LOCALVOL_CLUSTER/agent.token")}" |
        guest_sh "umask 077; cat >/etc/localvol/kubeconfig; echo MY_NODE_NAME=$NODE >/etc/default/localvol
            sync; systemctl start localvol" && wait_ready
}

# unit_show PROPERTY
unit_show() { guest systemctl show --value --property "$1" localvol; }

# unit_journal [MATCH...]: the running agent's messages. The journal has those of earlier tests too.
unit_journal() { guest journalctl --quiet --output cat "_SYSTEMD_INVOCATION_ID=$(unit_show InvocationID)" "$@"; }

# unit_has_logged TEXT [MATCH...]: the journal lags behind the agent, so wait for this.
unit_has_logged() { contains "$(unit_journal "${@:2}")" "$1"; }

# unit_select SELECTOR [LINE...]: a Block class with these keys in its deviceSelector, which takes new disks at once.
unit_select() { unit_class "deviceSelector: {settleTime: 0s, $1}" 'volumeMode: Block' "${@:2}"; }

# wait_disk DISK STATE [REASON [TEXT]]: as wait_state, for a serial, a device or a PV's name, and until the message has
# the text. Prints the volume as JSON.
wait_disk() {
    wait_json "first(.volumes[] | select(IN(.serial, .device, .name; $(jq -n --arg key "$1" '$key')) and
        (.state | test(\"^($2)\$\")) and (.reason // \"\" | test(\"^(${3:-.*})\$\")) and
        (.message // \"\" | contains(\"${4:-}\"))))" agent_status
}

# disk_pv DISK: waits until it is on offer, and prints its PV's name.
disk_pv() {
    local volume
    volume=$(wait_disk "$1" Available) && jq -r .name <<<"$volume"
}

# disk_refused DISK REASON [TEXT]: waits for the verdict, and checks that the disk has no PV.
disk_refused() {
    local volume
    volume=$(wait_disk "$1" 'Skipped|Held|Waiting' "${@:2}") && equal "$(jq .hasPV <<<"$volume")" false
}

pv_path() { pv_get "$1" .spec.local.path; }

# tenant_fill PV MARKER: a claim named like the marker binds the PV, and the marker is written through the PV's path.
tenant_fill() { claim_bind "$1" "$2" && wait_state "$1" Claimed && guest_fill "$(pv_path "$1")" "$2"; }

# unit_override SETTING...: until the test ends.
unit_override() {
    printf '%s\n' '[Service]' "$@" |
        guest_sh 'install -D -m 644 /dev/stdin /run/systemd/system/localvol.service.d/test.conf; systemctl daemon-reload'
}

# The controller as localvol-controller.service, until the test ends. It reads the agent's configuration.
unit_start_controller() {
    controller_own_objects || return
    guest_kubeconfig "{token: $(account_token localvol localvol-controller)}" |
        guest_sh 'umask 077; cat >/etc/localvol/controller.kubeconfig; systemctl start localvol-controller'
}
