# shellcheck shell=bash
# The emulated machine: power, a shell and its disks. All of its state is in $GUEST_DIR.

# Starts a program that outlives the test. Bats waits for whatever keeps one of its descriptors open.
guest_detach() (
    local fd
    for fd in /proc/"$BASHPID"/fd/*; do
        fd=${fd##*/}
        ((fd <= 2 || fd == 255)) || exec {fd}>&-
    done
    exec "$@" </dev/null >>"$GUEST_DIR/host.log" 2>&1
)

# qmp COMMAND [ARGUMENTS-AS-JSON]: prints what QEMU returns.
qmp() (
    local line
    coproc MONITOR { exec socat - "UNIX-CONNECT:$GUEST_DIR/qmp"; }
    exec 8<&"${MONITOR[0]}" 9>&"${MONITOR[1]}"
    printf '{"execute": "qmp_capabilities"}{"execute": "%s", "arguments": %s, "id": "ours"}\n' "$1" "${2:-"{}"}" >&9
    while read -r -t "$WAIT" -u 8 line; do
        [[ $line == *'"id": "ours"'* ]] || continue
        jq -c 'if .error then "QEMU: \(.error.desc)\n" | halt_error else .return end' <<<"$line"
        return
    done
    echo "QEMU did not answer $1" >&2
    return 1
)

guest_ssh() {
    ssh -F "$GUEST_DIR/ssh_config" "$@"
}

# guest COMMAND [ARGUMENT...]: runs it as root in the guest, with these very arguments and this standard input.
guest() {
    guest_ssh guest "exec ${*@Q}"
}

# guest_sh SCRIPT: stops at the first command that fails.
guest_sh() {
    guest_ssh guest "set -euo pipefail; $1"
}

# guest_share FILE: prints the path at which the guest can read a copy. Far quicker than ssh for a large file.
guest_share() {
    local folder
    folder=$(mktemp -d "$GUEST_DIR/share/XXXXXX")
    cp "$1" "$folder"
    echo "/host/${folder##*/}/${1##*/}"
}

guest_is_running() {
    local pid
    pid=$(cat "$GUEST_DIR/pid" 2>/dev/null) && grep -qsaF "$GUEST_DIR/qmp" "/proc/$pid/cmdline"
}

guest_is_off() {
    ! guest_is_running
}

guest_create() {
    local image
    image=$("$ROOT/tests/guest/image/build") || return
    mkdir -p "$GUEST_DIR"/{share,disks}
    ln -s "$image" "$GUEST_DIR/image"
    qemu-img create -q -f qcow2 -F raw -b "$image/root.img" "$GUEST_DIR/root.qcow2"
    ssh-keygen -q -t ed25519 -N '' -f "$GUEST_DIR/key"
    mv "$GUEST_DIR/key.pub" "$GUEST_DIR/share"
    : >"$GUEST_DIR/disks/order"
    # The guest's only way out. The address is read at each connection, so the control plane may start later.
    echo "exec socat - \"TCP:\$(cut -d / -f 3 '$GUEST_DIR/cluster/url'),nodelay\"" >"$GUEST_DIR/relay"
}

guest_power_on() {
    local name disks=() console=(console=ttyS0 quiet systemd.show_status=error panic=-1)
    local quick=(mitigations=off nokaslr cryptomgr.notests audit=0 apparmor=0 selinux=0 init_on_alloc=0 tsc=reliable no_timer_check
        nowatchdog raid=noautodetect)
    while read -r name; do
        disks+=(-blockdev "$(<"$GUEST_DIR/disks/$name.backend")" -device "$(<"$GUEST_DIR/disks/$name.device")")
    done <"$GUEST_DIR/disks/order"

    guest_detach qemu-system-x86_64 -accel tcg,thread=multi -machine pc -smp 2 -m 3072 -nodefaults -display none \
        -daemonize -pidfile "$GUEST_DIR/pid" -no-reboot -qmp "unix:$GUEST_DIR/qmp,server=on,wait=off" \
        -chardev "file,id=console,path=$GUEST_DIR/console.log,append=on" -serial chardev:console \
        -kernel "$GUEST_DIR/image/kernel" -initrd "$GUEST_DIR/image/initrd" \
        -append "net.ifnames=0 ${console[*]} ${quick[*]}" \
        -drive "if=none,id=root,file=$GUEST_DIR/root.qcow2,cache=unsafe" -device virtio-blk-pci,drive=root,serial=root \
        -virtfs "local,path=$GUEST_DIR/share,mount_tag=share,security_model=none,readonly=on" \
        -netdev "user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-:22,guestfwd=tcp:10.0.2.100:6443-cmd:sh $GUEST_DIR/relay" \
        -device virtio-net-pci,netdev=net,romfile= -device virtio-rng-pci -device virtio-scsi-pci,id=scsi "${disks[@]}" ||
        { cat "$GUEST_DIR/host.log" >&2 && return 1; }
}

guest_connect() {
    local port
    port=$(qmp human-monitor-command '{"command-line": "info usernet"}' | jq -r . | awk '/HOST_FORWARD/ { print $4 }')
    cat >"$GUEST_DIR/ssh_config" <<CONFIG
HostName 127.0.0.1
Port $port
User root
IdentityFile $GUEST_DIR/key
IdentitiesOnly yes
BatchMode yes
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel error
KexAlgorithms curve25519-sha256
ConnectTimeout 30
ControlPath $GUEST_DIR/ssh
CONFIG
    rm -f "$GUEST_DIR"/{ssh,control.sock}
    if ! WAIT=$((3 * WAIT)) wait_for guest_detach ssh -F "$GUEST_DIR/ssh_config" -MNf \
        -L "$GUEST_DIR/control.sock:/var/lib/localvol/control.sock" guest; then
        tail -n 30 "$GUEST_DIR/console.log" >&2
        return 1
    fi
    guest_settle
}

# udev puts off the events of a disk that is locked, as by a wipe that the agent resumed at boot.
guest_settle() {
    # shellcheck disable=SC2016 # for the guest to expand
    guest_sh 'for _ in $(seq 40); do
            ! udevadm settle --timeout=3 2>/dev/null || exit 0
            for disk in $(lsblk --nodeps --paths --noheadings --output NAME); do flock --nonblock --shared "$disk" true || exit 0; done
        done
        echo "udev does not settle" >&2; exit 1'
}

guest_boot() {
    guest_power_on && guest_connect
}

# Whatever the guest has not yet flushed is lost.
guest_cut_power() {
    local pid
    guest_is_running || return 0
    pid=$(<"$GUEST_DIR/pid")
    kill -KILL "$pid"
    # It gives up its memory first, and only then the locks that the next boot needs.
    wait_for not compgen -G "/proc/$pid/task/*/fd/*" >/dev/null
}

guest_shut_down() {
    # The connection may drop before the command returns.
    guest systemctl start --no-block --job-mode replace-irreversibly poweroff.target || true
    wait_for guest_is_off
}

# The next boot finds the disks in the opposite order, so the kernel gives them each other's names.
guest_reverse_disks() {
    tac "$GUEST_DIR/disks/order" >"$GUEST_DIR/disks/order.new"
    mv "$GUEST_DIR/disks/order.new" "$GUEST_DIR/disks/order"
}

# The file behind a guest disk. Tests read it here, where no cache of the guest can mislead them.
guest_disk_file() {
    echo "$GUEST_DIR/disks/$1.img"
}

# guest_disk_define NAME nvme|namespace|scsi|virtio [PROPERTIES-AS-JSON]: a blank disk of $GUEST_DISK_SIZE whose serial is NAME.
# The properties are those of QEMU's device; null takes one away. A disk that is defined again keeps its content.
guest_disk_define() {
    local name=$1 file
    local -A drivers=([nvme]=nvme [scsi]=scsi-hd [namespace]=nvme-ns [virtio]=virtio-blk-pci)
    file=$(guest_disk_file "$name")
    [[ -e $file ]] || truncate --size "${GUEST_DISK_SIZE:-32M}" "$file"
    jq -nc --arg name "$name" --arg file "$file" '{driver: "raw", "node-name": $name, discard: "unmap",
        cache: {"no-flush": true}, file: {driver: "file", filename: $file, locking: "off"}}' >"$GUEST_DIR/disks/$name.backend"
    jq -nc --arg name "$name" --arg driver "${drivers[$2]}" --argjson more "${3:-"{}"}" \
        '{driver: $driver, id: $name, drive: $name, serial: $name} + $more | del(.[] | nulls)' >"$GUEST_DIR/disks/$name.device"
}

# guest_disk_fit NAME BUS [PROPERTIES]: adds a disk while the power is off. A namespace can be added in no other way.
guest_disk_fit() { guest_disk_define "$@" && echo "$1" >>"$GUEST_DIR/disks/order"; }

# guest_disk_plug NAME [BUS [PROPERTIES]]: hot-plugs a disk, which is defined first if a bus is given.
guest_disk_plug() {
    (($# == 1)) || guest_disk_define "$@"
    qmp blockdev-add "$(<"$GUEST_DIR/disks/$1.backend")" >/dev/null || return
    qmp device_add "$(<"$GUEST_DIR/disks/$1.device")" >/dev/null || return
    echo "$1" >>"$GUEST_DIR/disks/order"
}

guest_disk_unplug() {
    # A namespace leaves with its controller.
    grep -q nvme-ns "$GUEST_DIR/disks/$1.device" || qmp device_del "{\"id\": \"$1\"}" >/dev/null || return
    wait_for qmp blockdev-del "{\"node-name\": \"$1\"}" >/dev/null || return
    sed -i "/^$1\$/d" "$GUEST_DIR/disks/order"
}

# guest_disk_link NAME: waits for udev's link to a disk with the default model and serial, and prints it.
guest_disk_link() {
    local link
    case $(jq -r .driver "$GUEST_DIR/disks/$1.device") in
    nvme) link=nvme-QEMU_NVMe_Ctrl_$1_1 ;;
    scsi-hd) link=scsi-0QEMU_QEMU_HARDDISK_$1 ;;
    *) link=virtio-$1 ;;
    esac
    guest udevadm wait --timeout "$WAIT" "/dev/disk/by-id/$link" </dev/null && echo "/dev/disk/by-id/$link"
}

# guest_disk_node NAME: its kernel name, such as /dev/sda.
guest_disk_node() {
    local link
    link=$(guest_disk_link "$1") && guest realpath "$link" </dev/null
}

# guest_fill PATH MARKER: writes the marker all over a device, leaving no signature.
guest_fill() {
    guest_sh "head -c \$(blockdev --getsize64 ${1@Q}) < <(yes $2) | dd of=${1@Q} bs=1M iflag=fullblock conv=fsync,nocreat status=none"
}

# guest_marker PATH: the marker at the start of a device.
guest_marker() { guest head -c 100 "$1" | tr -d '\0' | sed -n 1p; }

# guest_luks_open DEVICE NAME: formats it first, with a key that is quick to derive.
guest_luks_open() {
    guest_sh "echo key | cryptsetup luksFormat --batch-mode --type luks1 --pbkdf-force-iterations 1000 --key-file - $1
        echo key | cryptsetup open --key-file - $1 $2"
}

guest_disk_sum() { cksum <"$(guest_disk_file "$1")"; }
guest_disk_is_zero() { cmp -n "$(stat -c %s "$(guest_disk_file "$1")")" "$(guest_disk_file "$1")" /dev/zero; }

# Unplugs every disk and discards its content.
guest_disks_remove() {
    local name names
    mapfile -t names <"$GUEST_DIR/disks/order"
    for name in "${names[@]}"; do
        guest_disk_unplug "$name" || return
    done
    rm -f "$GUEST_DIR"/disks/*.{img,backend,device}
}
