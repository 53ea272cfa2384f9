#!/usr/bin/env bats
# Wipes that need real NVMe, device mapper or md.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

@test "Format erases an NVMe namespace that has no neighbour, and falls back to zeroing elsewhere" {
    guest_shut_down
    guest_disk_fit first nvme
    guest_disk_fit second namespace '{"bus": "first", "nsid": 2, "serial": null}'
    guest_disk_fit alone nvme
    guest_disk_fit split nvme
    guest_disk_fit plain scsi
    guest_boot
    first=$(guest_disk_node first) alone=$(guest_disk_node alone) split=$(guest_disk_node split)
    printf 'label: gpt\nsize=8M\nsize=8M\n' | guest_sh "sfdisk --quiet --lock $split; udevadm settle"
    guest_fill "${split}p2" neighbour

    unit_select "paths: ['${first%n1}n?', $alone, ${split}p1, /dev/sda], deviceTypes: [disk, part]" 'wipe: Format'
    unit_start
    tenant_fill "$(disk_pv "${first%n1}n2")" neighbour
    sum=$(guest_disk_sum second)

    declare -A journal=([$alone]="formatted " [$first]='other namespaces'
        [${split}p1]='instead of formatting' [/dev/sda]='instead of formatting')
    for node in "${!journal[@]}"; do
        pv=$(disk_pv "$node")
        tenant_fill "$pv" secret
        claim_delete secret
        wait_new_pv "$pv" "$PV_UID"
        wait_for unit_has_logged "${journal[$node]}" "LOCALVOL_VOLUME=$pv"
    done
    guest_disk_is_zero alone
    guest_disk_is_zero first
    guest_disk_is_zero plain
    not grep -qaF secret "$(guest_disk_file split)"
    equal "$(guest_marker "${split}p2")" neighbour
    equal "$(guest_disk_sum second)" "$sum"
}

@test "a tenant's LVM, md and dm-crypt devices are never offered, delay the wipe by name, and are taken down on request" {
    declare -A pvs uids holders=([lvm]=/dev/mapper/ceph-osd [md]=/dev/md7 [crypt]=/dev/mapper/vault)
    selector='deviceTypes: [disk, part, lvm, raid, crypt], maxSize: 1Gi'
    for disk in lvm md crypt; do
        guest_disk_plug "$disk" scsi
    done
    unit_select "$selector"
    unit_start
    for disk in lvm md crypt; do
        pvs[$disk]=$(disk_pv "$disk")
        claim_bind "${pvs[$disk]}" "$disk"
        uids[$disk]=$PV_UID
    done

    # The array is on two partitions of its volume, and dm-crypt has LVM on top.
    md=$(guest_disk_node md)
    guest_luks_open "$(guest_disk_link crypt)" vault
    guest_sh "vgcreate -qq ceph $(guest_disk_link lvm); lvcreate -qq -L 8M -n osd ceph; mkfs.ext4 -q /dev/ceph/osd
        printf 'label: gpt\nsize=8M\nsize=8M\nsize=8M\n' | sfdisk -q $md; udevadm settle
        mdadm --create /dev/md7 --quiet --run --level 0 --raid-devices 2 ${md}1 ${md}2
        vgcreate -qq inner /dev/mapper/vault; lvcreate -qq -L 8M -n data inner"
    for device in /dev/ceph/osd /dev/md7 /dev/inner/data "${md}3"; do
        disk_refused "$(guest realpath "$device")" InsideVolume
    done

    for disk in lvm md crypt; do
        claim_delete "$disk"
    done
    for disk in lvm md crypt; do
        wait_disk "${pvs[$disk]}" Waiting HasHolders "is held by ${holders[$disk]}"
    done
    equal "$(pv_count)" 3

    # One that is open stays.
    guest systemd-run --quiet --collect --unit test-reader --service-type exec -p StandardInput=file:/dev/ceph/osd sleep 600
    unit_select "$selector" 'deactivateTenantMappings: true'
    for disk in md crypt; do
        wait_new_pv "${pvs[$disk]}" "${uids[$disk]}"
        guest_disk_is_zero "$disk"
    done
    wait_status 'any(.volumes[]; .state == "Waiting" and (.message | contains("is open")))'

    # What the host puts on it after the release is not that claim's.
    guest_sh 'mount --mkdir /dev/ceph/osd /mnt/osd; echo kept >/mnt/osd/file; sync'
    wait_disk "${pvs[lvm]}" Held OtherWriter /mnt/osd
    equal "$(guest cat /mnt/osd/file)" kept

    guest_sh 'systemctl stop test-reader; umount /mnt/osd; udevadm settle'
    agent_command release "${pvs[lvm]}" --wipe --yes
    wait_new_pv "${pvs[lvm]}" "${uids[lvm]}"
    guest_disk_is_zero lvm
    equal "$(guest lsblk --noheadings --list --output TYPE | sort -u) $(pv_count)" 'disk 3'
}

@test "a mapping that reaches beyond the volume is never taken down" {
    guest_disk_plug inside scsi
    guest_disk_plug outside scsi
    unit_select 'serials: [inside]' 'deactivateTenantMappings: true'
    unit_start
    pv=$(disk_pv inside)
    claim_bind "$pv"
    outside=$(guest_disk_node outside)
    guest_sh "vgcreate -qq wide $(guest_disk_link inside) $outside; lvcreate -qq -l 100%VG -n data wide"
    guest_fill /dev/wide/data kept

    claim_delete
    wait_disk "$pv" Waiting HasHolders /dev/mapper/wide-data
    wait_status 'any(.volumes[]; .message // "" | contains("also uses '"${outside##*/}"'"))'
    equal "$(guest_marker /dev/wide/data)" kept
}
