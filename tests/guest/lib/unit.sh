# shellcheck shell=bash
# The agent as localvol.service, from the Debian package. The common wait_state, wait_status and volume_get work on it.

agent_command() { guest localvol "$@"; }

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
    guest test ! -x /usr/bin/localvol || return 0
    package=$(unit_package) && guest dpkg --install "$(guest_share "$package")" >/dev/null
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

# unit_journal [MATCH...]: this boot's messages.
unit_journal() { guest journalctl --quiet --boot --output cat _SYSTEMD_UNIT=localvol.service "$@"; }
