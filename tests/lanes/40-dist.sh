# shellcheck shell=bash disable=SC2034
ABOUT='make distcheck: the tarball builds, passes its tests and installs'
KIND=slow
PACKAGES=(unit)

lane_run() {
    build_configure release --enable-werror || return
    # The unit lane answers for skipped tests; this one need not be root.
    CI='' check "make distcheck" build_make release distcheck DISTCHECK_CONFIGURE_FLAGS="--enable-werror CC='$(build_compiler)'"
}
