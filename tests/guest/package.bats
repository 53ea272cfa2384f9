#!/usr/bin/env bats
# The Debian package under systemd.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

# The ledger and the links that PVs point to.
state() { guest_sh 'cd /var/lib/localvol; find . -type l -printf "%p %l\n" | sort; find . -type f -name "ledger*" -exec cksum {} + | sort'; }

@test "installing starts nothing; upgrading, removing and purging touch neither volumes nor the ledger" {
    package=$(guest_share "$(unit_package)")
    guest_disk_plug used nvme
    guest_disk_plug free scsi
    guest_sh "dpkg --purge localvol; dpkg --install $package"
    equal "$(unit_show ActiveState) $(unit_show UnitFileState)" 'inactive disabled'
    equal "$(guest localvol scan --json | jq -c '[.volumes[].class | values]')" '[]'

    unit_select 'models: ["QEMU*"]'
    unit_start
    guest systemctl enable localvol
    used=$(disk_pv used) free=$(disk_pv free)
    tenant_fill "$used" secret
    sum=$(guest_disk_sum used) uids="$(pv_uid "$used") $(pv_uid "$free")" pid=$(unit_show MainPID)

    guest_sh "dpkg-deb --raw-extract $package /mnt/next; sed -i 's/^Version: .*/&+1/' /mnt/next/DEBIAN/control
        dpkg-deb -Znone --build /mnt/next /mnt/next.deb; dpkg --install /mnt/next.deb"
    not equal "$(unit_show MainPID)" "$pid"
    equal "$(unit_show ActiveState) $(unit_show UnitFileState)" 'active enabled'
    wait_state "$used" Claimed
    wait_state "$free" Available

    guest dpkg --remove localvol
    equal "$(unit_show ActiveState)" inactive
    before=$(state)
    contains "$before" ledger
    guest dpkg --purge localvol
    equal "$(state)" "$before"
    equal "$(guest_marker "$(pv_path "$used")") $(guest_disk_sum used)" "secret $sum"

    # Installed again, it carries on.
    guest dpkg --install "$package"
    unit_select 'models: ["QEMU*"]'
    unit_start
    wait_state "$used" Claimed
    equal "$(pv_uid "$used") $(pv_uid "$free")" "$uids"
}
