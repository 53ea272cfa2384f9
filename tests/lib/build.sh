# shellcheck shell=bash
# Builds of the program, each in a directory of its own under build-tests/.

BUILDS=$ROOT/build-tests
CORES=$(nproc)

# quietly COMMAND...: shows the output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "$output"
}

build_compiler() {
    if [[ -z ${CC:-} ]] && command -v ccache >/dev/null; then echo "ccache gcc"; else echo "${CC:-gcc}"; fi
}

# build_configure NAME [OPTION...]: once configured, make keeps the directory up to date.
build_configure() {
    local dir=$BUILDS/$1
    [[ ! -f $dir/Makefile || ! -f $ROOT/configure ]] || return 0
    [[ -f $ROOT/configure ]] || quietly autoreconf -i "$ROOT" || return
    mkdir -p "$dir" && quietly env -C "$dir" ../../configure CC="$(build_compiler)" "${@:2}"
}

# build_make NAME [ARGUMENT...]
build_make() { quietly make -C "$BUILDS/$1" -j"$CORES" "${@:2}"; }

build_release() { build_configure release --enable-werror && build_make release "$@"; }

# build_install DIRECTORY: builds, installs below the directory and exports LOCALVOL, unless that names a program already.
build_install() {
    if [[ -z ${LOCALVOL:-} ]]; then
        build_release install DESTDIR="$1" || return
        LOCALVOL=$1/usr/local/bin/localvol
    fi
    LOCALVOL=$(realpath -e "$LOCALVOL") && export LOCALVOL
}
