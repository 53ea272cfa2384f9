# shellcheck shell=bash disable=SC2034
ABOUT='make distcheck; the tarball and a clone each build, install and do the main job'
KIND=slow
PACKAGES=(unit harness)

# dist_install NAME: builds and installs the tree $SCRATCH/NAME-source as a user would, and removes it.
# The two trees compile alike, so the second comes from ccache.
dist_install() {
    local tree=$SCRATCH/$1-source
    quietly env -C "$tree" ./configure --prefix "$SCRATCH/$1" CC="$(build_compiler)" CFLAGS=-O0 &&
        quietly make -C "$tree" -j"$CORES" install && rm -rf "$tree"
}

dist_from_tarball() {
    local tree=$SCRATCH/tarball-source name
    # shellcheck disable=SC2016 # for make to expand
    name=$(make -s -C "$BUILDS/release" --eval 'name: ; @echo $(distdir)' name) && build_make release dist-gzip &&
        mkdir "$tree" && tar -x --strip-components 1 -f "$BUILDS/release/$name.tar.gz" -C "$tree" && dist_install tarball
}

dist_from_clone() {
    local tree=$SCRATCH/clone-source
    quietly git clone "file://$ROOT" "$tree" && quietly autoreconf -i "$tree" && dist_install clone
}

# dist_try NAME: the installed program goes through a volume's whole life.
dist_try() {
    [[ -x $SCRATCH/$1/bin/localvol ]] && need_disks || return 0
    need_kubernetes && LOCALVOL=$SCRATCH/$1/bin/localvol dist_cycle
}

dist_cycle() {
    local FILES=("$ROOT/tests/e2e/cycle.bats")
    FILTER='a pod is placed' bats_run "$ROOT/tests/e2e"
}

lane_run() {
    build_configure release --enable-werror || return
    # The unit lane answers for skipped tests; this one need not be root.
    CI='' check "make distcheck" build_make release distcheck DISTCHECK_CONFIGURE_FLAGS="--enable-werror CC='$(build_compiler)'"

    check "the tarball builds and installs" dist_from_tarball
    dist_try tarball || return
    if [[ ! -e $ROOT/.git ]]; then
        record skipped "$LANE: only a git checkout can be cloned"
        return
    fi
    check "a clone builds and installs" dist_from_clone
    dist_try clone
}
