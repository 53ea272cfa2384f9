#!/usr/bin/env bats
# The package's udev rules: the host ignores what a tenant writes inside a volume.

load lib/guest

# As a pod would make it: with no word to udev until the device is closed, and leaving nothing active.
LVM='--config "devices { obtain_device_list_from_udev = 0 }"'

marks_are() { equal "$(guest ls /var/lib/localvol/udev | wc -l)" "$1"; }

replay() { guest_sh 'udevadm trigger --subsystem-match block --action add; udevadm settle'; }

@test "a tenant's LVM, md, labels and UUIDs mean nothing to the host, whose own keep working" {
    guest_disk_plug whole nvme
    guest_disk_plug parted scsi
    guest_disk_plug shared virtio
    guest_disk_plug host virtio
    whole=$(guest_disk_link whole) parted=$(guest_disk_link parted) shared=$(guest_disk_link shared) host=$(guest_disk_link host)
    uuid=11111111-2222-4333-8444-555555555555
    guest_sh "printf 'label: gpt\n,16M\n,16M\n' | sfdisk -q $shared; mkfs.ext4 -q -L logs -U $uuid $host; udevadm settle
        mkfs.ext4 -q -L beside $shared-part2; mkdir /mnt/disks
        ln -s $whole /mnt/disks/whole; ln -s $parted /mnt/disks/parted; ln -s $shared-part1 /mnt/disks/part"
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block'
    unit_start
    for entry in whole parted part; do
        claim_bind "$(pv_name "$entry")" "$entry"
    done
    wait_for marks_are 3

    guest_sh "vgcreate -qq $LVM tenant $whole; lvcreate -qq $LVM -an -Zn -L 8M -n data tenant
        printf 'label: gpt\n,16M\nsize=16M, name=state\n' | sfdisk -q $parted; udevadm settle
        mdadm --create /dev/md7 --quiet --run --metadata 1.2 --level 0 --force --raid-devices 1 $parted-part1
        udevadm settle; mdadm --quiet --stop /dev/md7
        mkfs.ext4 -q -L 'only *tenant' $parted-part2; mkfs.ext4 -q -L logs -U $uuid $shared-part1"
    replay
    equal "$(guest_sh 'ls /sys/block | grep -E "^(md|dm-)" || true')" ""
    equal "$(guest udevadm info --query property --property ID_FS_TYPE --value "$whole")" localvol_volume
    links=$(guest udevadm info --query symlink "$shared-part1" "$parted-part2")
    not grep -E 'by-(uuid|label|partlabel)/' <<<"$links"
    equal "$(guest readlink -e /dev/disk/by-label/logs "/dev/disk/by-uuid/$uuid" /dev/disk/by-label/beside /mnt/disks/part)" \
        "$(guest readlink -e "$host" "$host" "$shared-part2" "$shared-part1")"

    # A wiped volume is the host's to use again.
    claim_delete part
    wait_new_pv "$(pv_name part)" "$PV_UID"
    wait_for marks_are 2

    # Only the marks kept the host away.
    guest_sh 'systemctl stop localvol; rm /var/lib/localvol/udev/*'
    replay
    wait_for guest test -e /dev/mapper/tenant-data -a -e /dev/disk/by-partlabel/state
    wait_for guest grep -q raid0 /proc/mdstat
}
