# shellcheck shell=bash
# Debian packages, from the lists in tests/packages/.

# packages_install LIST...: installs what is missing. A list has one package a line; # starts a comment.
packages_install() {
    local list package wanted=() missing=() installed
    for list; do
        [[ -f $ROOT/tests/packages/$list ]] || continue
        while read -r package _; do
            [[ -z $package || $package == \#* ]] || wanted+=("$package")
        done <"$ROOT/tests/packages/$list"
    done
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu; install the equivalents of these yourself: ${wanted[*]}"
        return 0
    fi

    installed=$(dpkg-query -Wf '${db:Status-Status}:${Package} ')
    for package in "${wanted[@]}"; do
        [[ " $installed" == *" installed:$package "* || " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    as_root "${apt[@]}" update || say "Some package indexes are out of date."
    as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}
