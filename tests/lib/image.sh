# shellcheck shell=bash
# The container image.

# image_build ARCHIVE [OPTION...]: packs $LOCALVOL, or else the release build, and prints the archive's path.
image_build() {
    [[ -n ${LOCALVOL:-} ]] || build_release localvol || return
    "$ROOT/packaging/image/build" --output "$1" "${@:2}" "${LOCALVOL:-$BUILDS/release/localvol}"
}
