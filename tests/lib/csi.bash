# shellcheck shell=bash disable=SC2034
# `localvol csi` on the made-up machine of drives.bash, with grpcurl for a kubelet and loop disks for thin volumes.

GRPCURL_VERSION=1.9.3

# Exports GRPCURL, from PATH or conda-forge.
grpcurl_find() {
    local prefix=$CACHE/grpcurl-$GRPCURL_VERSION
    GRPCURL=$(type -P grpcurl) || GRPCURL=$prefix/bin/grpcurl
    export GRPCURL
    mkdir -p "$CACHE"
    (
        flock 9
        [[ -x $GRPCURL ]] || conda_install "$prefix" "grpcurl=$GRPCURL_VERSION"
    ) 9>"$prefix.lock" || fail "Cannot get grpcurl; put it on PATH."
}

# The kubelet's directory is a link, and a shared mount: what the service mounts must reach the test's namespace.
csi_setup() {
    work_begin
    machine_boot
    KUBELET=$WORK/kubelet SOCKET=$WORK/kubelet/plugins_registry/localvol.io-reg.sock MAPPED=0
    mount --mkdir -t tmpfs --make-shared kubelet "$WORK/real kubelet"
    ln -s "real kubelet" "$KUBELET"
    mkdir -p "$KUBELET"/{plugins_registry,pods,staging} "$MACHINE"/dev/{localvol/csi,mapper}
    # Every other mount stays private, as it is in the sandbox.
    sed -i '1s/--mount/--mount --propagation unchanged/' "$MACHINE/enter"
}

csi_teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || cat "$WORK/csi.log"
    processes_kill "$WORK"
    command umount --recursive --lazy "$WORK/real kubelet"
    work_end
}

# csi_start [FLAG...]
csi_start() {
    process_start "$WORK/csi" env MY_NODE_NAME="$NODE" "$LOCALVOL" csi --kubelet-dir "$KUBELET" "$@"
    wait_for call Identity/Probe >/dev/null
}

# call SERVICE/METHOD [JSON]: prints the reply. With @ the request comes from standard input.
call() {
    local package=csi.v1 request=${2:-'{}'}
    [[ $1 != Registration/* ]] || package=pluginregistration
    "$GRPCURL" -plaintext -max-time 60 -emit-defaults -import-path "$ROOT" -proto tests/lib/csi.proto \
        -proto tests/lib/registration.proto -d "$request" "unix://$SOCKET" "$package.$1"
}

# refused CODE MESSAGE COMMAND...
refused() {
    local answer
    answer=$(not "${@:3}" 2>&1) && contains "$answer" "Code: $1" && contains "$answer" "$2"
}

# mapped_plug DISK NAME UUID [SLAVE]: shows DISK as a device of the device mapper, whose kernel name goes to $DM.
mapped_plug() {
    DM=dm-$((MAPPED++))
    local directory=$MACHINE/sys/devices/virtual/block/$DM
    mkdir -p "$directory/dm"
    drive_plug "$1" virtual "$DM" "dm/name=$2" "dm/uuid=$3"
    [[ -z ${4:-} ]] || ln -s "../../$4" "$directory/slaves/$4"
}

# volume_link DEVICE: the agent's link for $VOLUME leads to that name in /dev.
volume_link() {
    ln -sfn "../$1" "$MACHINE/dev/mapper/$VOLUME"
    ln -sfn "/dev/mapper/$VOLUME" "$MACHINE/dev/localvol/csi/pvc-$VOLUME"
}

volume_unlink() { rm "$MACHINE/dev/localvol/csi/pvc-$VOLUME"; }

# volume_create TYPE [SLAVE]: ext4, ext3, xfs or block. The functions below act on the last one.
volume_create() {
    VOLUME=$(</proc/sys/kernel/random/uuid) TYPE=$1
    STAGING=$KUBELET/staging/$VOLUME TARGET=$KUBELET/pods/$VOLUME
    DISK=$(disk_create "$([[ $TYPE == xfs ]] && echo 320M || echo 32M)")
    [[ $TYPE == block ]] || "mkfs.$TYPE" -q "$DISK"
    mapped_plug "$DISK" "my--group-localvol--${VOLUME//-/--}" "LVM-$SRANDOM" "${2:-}"
    volume_link "$DM"
    mkdir "$STAGING"
}

# $OPTIONS is a list in JSON without its brackets, and $ACCESS an access mode.
capability() {
    local kind="\"mount\": {\"fs_type\": \"$TYPE\", \"mount_flags\": [${OPTIONS:-}]}"
    [[ $TYPE != block ]] || kind='"block": {}'
    echo "\"volume_capability\": {$kind, \"access_mode\": {\"mode\": \"${ACCESS:-SINGLE_NODE_MULTI_WRITER}\"}}"
}

# volume_call METHOD FIELDS
volume_call() { call "Node/$1" "{\"volume_id\": \"${HANDLE-some-node:$VOLUME}\", $2}"; }

stage() { volume_call NodeStageVolume "\"staging_target_path\": \"$STAGING\", $(capability)"; }
unstage() { volume_call NodeUnstageVolume "\"path\": \"$STAGING\""; }
unpublish() { volume_call NodeUnpublishVolume "\"path\": \"$TARGET\""; }
stats() { volume_call NodeGetVolumeStats "\"path\": \"$TARGET\""; }

# publish [READ ONLY]
publish() {
    volume_call NodePublishVolume \
        "\"staging_target_path\": \"$STAGING\", \"target_path\": \"$TARGET\", \"readonly\": ${1:-false}, $(capability)"
}

# expand_to BYTES
expand_to() {
    volume_call NodeExpandVolume \
        "\"staging_target_path\": \"$STAGING\", \"volume_path\": \"$TARGET\", \"capacity_range\": {\"required_bytes\": $1}, $(capability)"
}

# Prints nothing for a volume that is in order.
trouble() { stats | jq -r '.volumeCondition | select(.abnormal) | .message'; }

# mounted PATH [COLUMN]: a line for each mount there.
mounted() { findmnt --noheadings --output "${2:-FSTYPE}" --mountpoint "$(realpath -m "$1")" || true; }

size_of() { echo $(($(stat -f -c '%b * %S' "$1") >> 20)); }
