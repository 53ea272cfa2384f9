#!/usr/bin/env bats
# The operator's commands, where they need disks with a model, a serial and a slot.

load lib/guest

@test "with the shipped configuration, scan lists every disk, writes nothing, and its starter selects just the free ones" {
    guest_disk_plug free-a nvme
    guest_disk_plug free-b scsi
    guest_disk_define used scsi
    mkfs.ext4 -q "$(guest_disk_file used)"
    guest_disk_plug used
    guest udevadm wait --settle /dev/{nvme0n1,sda,sdb}
    sum=$(guest_disk_sum used)

    unit_configure <"$ROOT/systemd/discovery.yaml"
    scan=$(guest localvol scan --json)
    equal "$(jq -r '[.volumes[].serial | values] | sort | join(" ")' <<<"$scan")" 'free-a free-b root used'
    jq -r .starterConfig <<<"$scan" | unit_configure
    equal "$(guest localvol scan --json | jq -r '[.volumes[] | select(.class).serial] | sort | join(" ")')" 'free-a free-b'

    guest_disk_is_zero free-a
    guest_disk_is_zero free-b
    equal "$(guest_disk_sum used)" "$sum"
    not guest test -e /var/lib/localvol
}

@test "retire says which disk to pull, by serial and slot" {
    guest_disk_plug worn scsi '{"scsi-id": 5}'
    unit_select 'serials: [worn]'
    unit_start
    pv=$(disk_pv worn)
    # The SCSI and IDE drivers race for the first host number.
    address=$(guest ls /sys/class/scsi_disk)
    [[ $address == *:0:5:0 ]]

    said=$(agent_command retire worn)
    contains "$said" 'safe to pull'
    contains "$said" worn
    contains "$said" "SCSI $address"
    pv_absent "$pv"
}
