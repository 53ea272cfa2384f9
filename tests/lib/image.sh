# shellcheck shell=bash
# The container image.

# Prints a directory that has lvm. The package is only unpacked, since installing it would run lvm on this machine's disks.
lvm_unpack() (
    local directory=$CACHE/lvm2
    mkdir -p "$directory" && cd "$directory" && exec 9>lock && flock 9 || exit
    [[ -e lvm ]] || { apt-get download -qq lvm2 2>/dev/null && dpkg-deb --extract lvm2_*.deb root && ln -s "$(find root -type f -name lvm)" .; } ||
        fail "Cannot get the package lvm2; install it." || exit
    echo "$directory"
)

# image_build ARCHIVE [OPTION...]: packs $LOCALVOL, or else the release build, and prints the archive's path.
image_build() {
    [[ -n ${LOCALVOL:-} ]] || build_release localvol || return
    local PATH=$PATH:/usr/sbin:/sbin
    command -v lvm >/dev/null || PATH+=:$(lvm_unpack) || return
    "$ROOT/packaging/image/build" --output "$1" "${@:2}" "${LOCALVOL:-$BUILDS/release/localvol}"
}
