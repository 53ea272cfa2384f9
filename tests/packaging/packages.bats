#!/usr/bin/env bats
# The packages as files. tests/guest/package.bats installs, upgrades and removes the Debian one under systemd.

bats_require_minimum_version 1.7.0
load ../lib/all.sh

setup_file() {
    export DEB=${LOCALVOL_DEB:-$("$BATS_TEST_DIRNAME/package" deb)} TREE=$BATS_FILE_TMPDIR/tree
    export PROGRAM=$TREE/usr/bin/localvol
    dpkg-deb --raw-extract "$DEB" "$TREE"
}

# page NAME.SECTION: as plain text.
page() { mandoc -T ascii -O width=500 "$TREE/usr/share/man/man${1##*.}/$1.gz" | sed 's/.\x08//g'; }

# mentions TEXT WORD...
mentions() {
    local word missing=()
    (($# > 1)) || fail "nothing to look for" || return
    for word in "${@:2}"; do
        grep -qwF -- "$word" <<<"$1" || missing+=("$word")
    done
    equal "${missing[*]}" ""
}

@test "lintian has no complaint about the Debian package" {
    lintian --fail-on error,warning "$DEB"
}

@test "the Debian package has the program's version, and keeps an operator's edits" {
    equal "localvol $(dpkg-deb --field "$DEB" Version)" "$("$PROGRAM" --version)"
    equal "$(<"$TREE/DEBIAN/conffiles")" $'/etc/default/localvol\n/etc/localvol/discovery.yaml'
    [[ -f $TREE/usr/share/bash-completion/completions/localvol ]]
    grep -q '^ExecStart=/usr/bin/localvol controller' "$(find "$TREE" -name localvol-controller.service)"
    grep -q '^ExecStart=/usr/bin/localvol csi' "$(find "$TREE" -name localvol-csi.service)"
    cmp "$(find "$TREE" -path '*/udev/rules.d/63-withhold-localvol.rules')" "$ROOT/systemd/63-withhold-localvol.rules"
}

@test "the shipped configuration selects nothing, and the examples in it are valid" {
    run -0 "$PROGRAM" check-config "$TREE/etc/localvol/discovery.yaml"
    equal "$(jq -c .storageClassMap <<<"$output")" '{}'

    sed -n '/^#storageClassMap/,$ s/^#//p' "$TREE/etc/localvol/discovery.yaml" >"$BATS_TEST_TMPDIR/example.yaml"
    run -0 "$PROGRAM" check-config "$BATS_TEST_TMPDIR/example.yaml"
    equal "$(jq -c '.storageClassMap | keys' <<<"$output")" '["fast-disks","nvme"]'
}

@test "make release asks for its URL before it builds, and overwrites no release" {
    run -2 "$ROOT/packaging/release/build" --url '' "$DEB"
    contains "$output" RELEASE_URL=
    run -2 "$ROOT/packaging/release/build" --url https://files.example --output "$TREE" "$DEB"
    contains "$output" "exists already"
}

@test "the man pages are well formed" {
    mandoc -T lint -W warning "$ROOT"/packaging/man/*
}

@test "the program's man page has every command and flag" {
    mapfile -t commands < <("$PROGRAM" --help | sed -n '/^Commands:/,/^$/ s/^  \([a-z-]*\) .*/\1/p')
    mapfile -t flags < <(for command in "${commands[@]}"; do "$PROGRAM" "$command" --help; done | grep -oE '^  --[a-z-]+' | tr -d ' ')
    mentions "$(page localvol.8)" "${commands[@]}"
    mentions "$(page localvol.8)" "${flags[@]}"
}

@test "the configuration's man page has every key, and a valid example" {
    mapfile -t keys < <(cat "$ROOT"/agent/config/{config,class,device_selector}.c | sed -n 's/^ *{"\([A-Za-z]*\)", &field_.*/\1/p')
    mentions "$(page localvol-discovery.yaml.5)" "${keys[@]}"

    page localvol-discovery.yaml.5 | sed -n '/^EXAMPLES/,/^SEE ALSO/ { /^ /p }' >"$BATS_TEST_TMPDIR/example.yaml"
    run -0 "$PROGRAM" check-config "$BATS_TEST_TMPDIR/example.yaml"
    equal "$(jq -r .storageClassMap.nvme.volumeMode <<<"$output")" Block
}

@test "the Debian package has the plugin's names and Helm's post-renderer, and recommends smartmontools" {
    equal "$(readlink "$TREE"/usr/bin/kubectl{,_complete}-localvol | xargs)" "localvol localvol"
    cmp "$TREE/usr/share/localvol/helm-plugin/plugin.yaml" "$ROOT/packaging/helm-plugin/plugin.yaml"
    contains "$(dpkg-deb --field "$DEB" Recommends)" smartmontools
    contains "$(dpkg-deb --field "$DEB" Recommends)" thin-provisioning-tools
    contains "$(dpkg-deb --field "$DEB" Recommends)" libcryptsetup12
    not grep cryptsetup <<<"$(dpkg-deb --field "$DEB" Depends)"
}
