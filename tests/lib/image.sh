# shellcheck shell=bash
# The container image.

# package_unpack PACKAGE PROGRAM: prints a directory that has the program. The package is only unpacked, since installing
# it would run lvm or smartd on this machine's disks.
package_unpack() (
    local directory=$CACHE/$1
    mkdir -p "$directory" && cd "$directory" && exec 9>lock && flock 9 || exit
    [[ -e $2 ]] || { apt-get download -qq "$1" 2>/dev/null && dpkg-deb --extract "$1"_*.deb root && ln -s "$(find root -xtype f -path "*bin/$2")" .; } ||
        fail "Cannot get the package $1; install it." || exit
    echo "$directory"
)

# image_build ARCHIVE [OPTION...]: packs $LOCALVOL, or else the release build, and prints the archive's path.
image_build() {
    [[ -n ${LOCALVOL:-} ]] || build_release localvol || return
    local PATH=$PATH:/usr/sbin:/sbin
    command -v lvm >/dev/null || PATH+=:$(package_unpack lvm2 lvm) || return
    command -v smartctl >/dev/null || PATH+=:$(package_unpack smartmontools smartctl) || return
    command -v thin_check >/dev/null || PATH+=:$(package_unpack thin-provisioning-tools thin_check) || return
    "$ROOT/packaging/image/build" --output "$1" "${@:2}" "${LOCALVOL:-$BUILDS/release/localvol}"
}

# image_manifest ARCHIVE FILTER
image_manifest() { tar -xOf "$1" manifest.json | jq -r ".[0] | $2"; }

# image_unpack ARCHIVE DIRECTORY
image_unpack() {
    local layer
    mkdir "$2"
    for layer in $(image_manifest "$1" '.Layers[]'); do
        tar -xOf "$1" "$layer" | tar -x -C "$2"
    done
}
