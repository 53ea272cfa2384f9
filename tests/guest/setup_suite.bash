# shellcheck shell=bash
# One guest serves all the files: the one in $GUEST_DIR if that is set, else a new one.

setup_suite() {
    # shellcheck source=tests/guest/lib/all.sh
    source "${BASH_SOURCE[0]%/*}/lib/all.sh"
    if [[ -n ${GUEST_DIR:-} ]]; then
        guest_use "$GUEST_DIR"
    else
        GUEST_IS_OURS=true
        guest_up "$(mktemp -dt localvol-guest.XXXXXX)"
    fi
}

teardown_suite() {
    [[ -z ${GUEST_IS_OURS:-} ]] || guest_down
}
