# shellcheck shell=bash disable=SC2034
ABOUT='the alert rules and the dashboard'
PACKAGES=(harness)

# Debian's package is only unpacked, because installing it would start a server.
promtool_find() {
    local package
    PATH=$PATH:$CACHE/promtool/usr/bin
    for package in promtool prometheus; do
        ! command -v promtool >/dev/null || return 0
        env -C "$SCRATCH" apt-get -qq download "$package" 2>/dev/null || continue
        mkdir -p "$CACHE/promtool"
        dpkg-deb --fsys-tarfile "$SCRATCH/$package"_*.deb | tar -x -C "$CACHE/promtool" ./usr/bin/promtool
    done
    command -v promtool >/dev/null || fail "Cannot get promtool; run apt-get update, or put it on PATH."
}

lane_run() {
    need_disks || return 0
    promtool_find && need_kubernetes && build_install "$SCRATCH/installed" && bats_run "$ROOT/tests/monitoring"
}
