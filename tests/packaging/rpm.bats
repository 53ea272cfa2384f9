#!/usr/bin/env bats
# The RPM and its scriptlets, in a root that has a shell, and a systemctl that only notes how it is called.

bats_require_minimum_version 1.7.0
load ../lib/all.sh

UNITS='localvol.service localvol-controller.service localvol-csi.service'

setup_file() {
    export RPM=${LOCALVOL_RPM:-$("$BATS_TEST_DIRNAME/package" rpm)} NEXT=$BATS_FILE_TMPDIR/next/noarch/localvol-99-1.noarch.rpm
    # Installing the same file again would not run the scriptlets of an upgrade.
    {
        printf '%s\n' 'Name: localvol' 'Version: 99' 'Release: 1' 'Summary: -' 'License: -' 'BuildArch: noarch' %description -
        echo %files
        rpm --query --package "$RPM" --queryformat '%%post\n%{POSTIN}\n%%preun\n%{PREUN}\n%%postun\n%{POSTUN}\n'
    } >"$BATS_FILE_TMPDIR/next.spec"
    quietly rpmbuild -bb --define "_topdir $BATS_FILE_TMPDIR/top" --define "_rpmdir $BATS_FILE_TMPDIR/next" "$BATS_FILE_TMPDIR/next.spec"
}

setup() {
    SYSTEM=$BATS_TEST_TMPDIR/root
    mkdir -p "$SYSTEM"/{dev,var/tmp,run/systemd/system}
    : >"$SYSTEM/dev/null"
    install -D "$(type -P busybox)" "$SYSTEM/bin/sh"
    install /dev/stdin "$SYSTEM/bin/systemctl" <<'SCRIPT'
#!/bin/sh
[ -e /usr/lib/systemd/system/localvol.service ] && echo "$*" >>/calls || echo "$* (no unit)" >>/calls
[ ! -e /broken ]
SCRIPT
}

# rpm enters the root with chroot, which a user namespace allows to anyone. A failed %post would only be a warning.
transact() {
    : >"$SYSTEM/calls"
    run -0 unshare --map-root-user rpm --root "$SYSTEM" --dbpath /rpm --nodeps "$@"
    not grep -i -e scriptlet -e 'not found' <<<"$output"
}

called() { equal "$(<"$SYSTEM/calls")" "$(printf '%s\n' "$@")"; }

@test "the RPM has the program under its three names, and asks for nothing that only Debian has" {
    transact --install "$RPM"
    equal "localvol $(rpm --query --package --queryformat '%{VERSION}' "$RPM")" "$("$SYSTEM/usr/bin/localvol" --version 2>&1)"
    equal "$(readlink "$SYSTEM"/usr/bin/kubectl{,_complete}-localvol | xargs)" "localvol localvol"
    grep -q '^ExecStart=/usr/bin/localvol run' "$SYSTEM"/usr/lib/systemd/system/localvol.service
    [[ -f $SYSTEM/usr/lib/udev/rules.d/63-withhold-localvol.rules && -f $SYSTEM/usr/share/localvol/helm-plugin/plugin.yaml ]]
    contains "$(rpm --query --package --recommends "$RPM")" smartmontools
    contains "$(rpm --query --package --recommends "$RPM")" cryptsetup-libs
    equal "$(rpm --query --package --requires "$RPM" | grep -i curl | cut -d ')' -f 1)" 'libcurl.so.4('
}

@test "installing the RPM starts nothing, and an upgrade restarts only what runs" {
    transact --install "$RPM"
    called daemon-reload
    transact --upgrade "$NEXT"
    # The stand-in for the next version has no files.
    called daemon-reload "daemon-reload (no unit)" "try-restart $UNITS (no unit)"
    transact --upgrade --oldpackage "$RPM"
    called daemon-reload daemon-reload "try-restart $UNITS"
}

@test "erasing the RPM first stops the units, and keeps the ledger and the edited configuration" {
    transact --install "$RPM"
    mkdir -p "$SYSTEM/var/lib/localvol"
    echo record >"$SYSTEM/var/lib/localvol/ledger"
    echo '# edited' >>"$SYSTEM/etc/localvol/discovery.yaml"
    transact --upgrade --replacepkgs "$RPM"
    not grep -e stop -e disable "$SYSTEM/calls"
    grep -qx '# edited' "$SYSTEM/etc/localvol/discovery.yaml"

    transact --erase localvol
    called "--no-reload disable $UNITS" "stop $UNITS" "daemon-reload (no unit)"
    equal "$(ls "$SYSTEM/usr/bin" 2>/dev/null)" ""
    equal "$(<"$SYSTEM/var/lib/localvol/ledger")" record
    grep -qx '# edited' "$SYSTEM/etc/localvol/discovery.yaml.rpmsave"
}

@test "the RPM comes and goes where systemd fails, does not run, or is not installed" {
    cycle() { transact --install "$RPM" && transact --upgrade "$NEXT" && transact --erase localvol; }
    touch "$SYSTEM/broken"
    cycle
    rmdir "$SYSTEM/run/systemd/system"
    cycle
    called "--no-reload disable $UNITS (no unit)"
    rm "$SYSTEM/bin/systemctl"
    cycle
}
