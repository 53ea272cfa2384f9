# shellcheck shell=bash disable=SC2034
ABOUT='a real node in QEMU: systemd, udev, NVMe, SCSI, dm, md and a kubelet'
KIND=slow
PACKAGES=(harness packaging image)

guest_is_possible() { [[ $(uname -m) == x86_64 ]] && grep -qsx ID=debian /etc/os-release; }
! guest_is_possible || PREPARE=("$ROOT/tests/guest/image/build")

lane_run() {
    local file chosen=() status=0
    if ! guest_is_possible || ! as_root true; then
        record skipped "$LANE: needs root on Debian for x86-64, to build the guest's image"
        return 0
    fi
    for file in "$ROOT"/tests/guest/*.bats; do
        [[ ${#FILES[@]} != 0 && " ${FILES[*]} " != *" $file "* ]] || chosen+=("$file")
    done
    need_kubernetes || return
    if [[ -z ${LOCALVOL_DEB:-} ]]; then
        export LOCALVOL_DEB=$SCRATCH/localvol.deb
        [[ -f $LOCALVOL_DEB ]] || cp "$("$ROOT/tests/packaging/package" deb)" "$LOCALVOL_DEB" || return
    fi

    # One guest serves every file, so they run in turn.
    as_root bats --tap --timing ${FILTER:+--filter "$FILTER"} "${chosen[@]}" </dev/null 2>&1 |
        (trap '' INT && tee "$SCRATCH/guest.tap") || status=$?
    record_tap guest "$SCRATCH/guest.tap" "$status"
}
