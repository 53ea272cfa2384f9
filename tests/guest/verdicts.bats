#!/usr/bin/env bats
# Why a disk that a selector matches is refused.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

@test "removable, read-only, mounted, swap and partitioned disks are each refused for their own reason" {
    guest_disk_plug stick scsi '{"removable": true}'
    for disk in locked mounted swap table free; do
        guest_disk_plug "$disk" scsi
    done
    guest_sh "blockdev --setro $(guest_disk_link locked)
        mkfs.ext4 -q $(guest_disk_link mounted); mount --mkdir $(guest_disk_link mounted) /mnt/data
        mkswap -q $(guest_disk_link swap); swapon $(guest_disk_link swap)
        echo 'label: gpt' | sfdisk -q $(guest_disk_link table)"
    unit_select 'deviceTypes: [disk]'
    unit_start

    disk_pv free
    disk_refused stick Removable
    disk_refused locked ReadOnly
    disk_refused mounted Mounted /mnt/data
    disk_refused swap Swap
    disk_refused table HasPartitionTable gpt
    disk_refused root Mounted
    equal "$(pv_count)" 1

    guest_sh "mkdir -p /mnt/disks; ln -s $(guest_disk_link stick) /mnt/disks/stick"
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block'
    wait_state stick Available
}

@test "boot and firmware partitions are refused, though they are blank" {
    guest_disk_plug system nvme
    guest sfdisk -q "$(guest_disk_link system)" <<'TABLE'
label: gpt
size=4M, type=uefi
size=1M, type=21686148-6449-6E6F-744E-656564454649
type=linux
TABLE
    node=$(guest_disk_node system)
    unit_select 'deviceTypes: [part]'
    unit_start

    pv=$(disk_pv "${node}p3")
    disk_refused "${node}p1" BootPartition
    disk_refused "${node}p2" BootPartition
    equal "$(guest realpath "$(pv_path "$pv")") $(pv_count)" "${node}p3 1"
}

@test "the members of LVM, md and dm-crypt devices are refused, and the devices themselves are recycled" {
    declare -A nodes
    for disk in lvm md-a md-b crypt; do
        guest_disk_plug "$disk" scsi
        nodes[$disk]=$(guest_disk_node "$disk")
    done
    guest_sh "vgcreate -qq host ${nodes[lvm]}; lvcreate -qq -L 8M -n spare host
        mdadm --create /dev/md7 --quiet --run --level 0 --raid-devices 2 ${nodes[md-a]} ${nodes[md-b]}"
    guest_luks_open "${nodes[crypt]}" vault
    unit_select 'deviceTypes: [disk], maxSize: 1Gi'
    unit_start

    disk_refused "${nodes[lvm]}" HasHolders /dev/mapper/host-spare
    disk_refused "${nodes[md-a]}" HasHolders /dev/md7
    disk_refused "${nodes[md-b]}" HasHolders /dev/md7
    disk_refused "${nodes[crypt]}" HasHolders /dev/mapper/vault

    unit_select 'deviceTypes: [disk, lvm, raid, crypt], maxSize: 1Gi'
    # What was never written decrypts to noise, which looks no different from data.
    pv=$(wait_disk "$(guest realpath /dev/mapper/vault)" Skipped NotZero | jq -r .name)
    agent_command release "$pv" --wipe --yes
    for device in /dev/host/spare /dev/md7 /dev/mapper/vault; do
        pv=$(disk_pv "$(guest realpath "$device")")
        tenant_fill "$pv" secret
        equal "$(guest_marker "$device")" secret
        claim_delete secret
        wait_new_pv "$pv" "$PV_UID"
        guest_sh "cmp -n \$(blockdev --getsize64 $device) $device /dev/zero"
    done

    for node in "${nodes[@]}"; do
        disk_refused "$node" HasHolders
    done

    # Once they are taken down, only their signatures protect the members.
    guest_sh 'udevadm settle; vgchange -qq -an host; mdadm --quiet --stop /dev/md7; cryptsetup close vault'
    disk_refused "${nodes[lvm]}" HasSignature LVM2_member
    disk_refused "${nodes[md-a]}" HasSignature linux_raid_member
    disk_refused "${nodes[crypt]}" HasSignature crypto_LUKS
    wait_json '.items == []' pv_list
}

@test "the paths of a multipath disk are refused, with or without a map, and the map is the volume" {
    guest_disk_plug path-a scsi '{"serial": "shared", "wwn": 5764607523034235000}'
    ln -s path-a.img "$(guest_disk_file path-b)"
    guest_disk_plug path-b scsi '{"serial": "shared", "wwn": 5764607523034235000}'
    guest udevadm wait --settle /dev/sda /dev/sdb
    unit_select 'deviceTypes: [disk, mpath], maxSize: 1Gi'
    unit_start
    disk_refused /dev/sda MultipathMember /dev/sdb
    disk_refused /dev/sdb MultipathMember /dev/sda

    guest_sh 'modprobe --all dm_multipath dm_service_time; multipath -a /dev/sda; multipath -v 0; udevadm settle'
    pv=$(disk_pv /dev/dm-0)
    disk_refused /dev/sda MultipathMember "$pv"
    disk_refused /dev/sdb MultipathMember
    equal "$(volume_get "$pv" .serial)" shared
    tenant_fill "$pv" secret

    # It outlives a path.
    guest_disk_unplug path-b
    claim_delete secret
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero path-a
    equal "$(pv_count)" 1
}

@test "nbd and NVMe over TCP disks are refused unless paths names them" {
    guest_sh 'modprobe --all nbd nvmet-tcp nvme-tcp; truncate --size 16M /mnt/{nbd,nvme}.img
        systemd-run --quiet --collect --unit test-nbd --service-type forking nbd-server 127.0.0.1@10809 /mnt/nbd.img -C /dev/null
        until nbd-client 127.0.0.1 10809 /dev/nbd0 -N "" >/dev/null; do ((SECONDS < 60)); sleep 1; done
        export-nvme /mnt/nvme.img; nvme connect --transport tcp --traddr 127.0.0.1 --trsvcid 4420 --nqn remote'
    unit_select 'maxSize: 1Gi'
    unit_start
    disk_refused /dev/nbd0 NetworkBacked
    disk_refused /dev/nvme0n1 NetworkBacked

    unit_select 'paths: [/dev/nbd0, /dev/nvme0n1]'
    disk_pv /dev/nbd0
    disk_pv /dev/nvme0n1
}
