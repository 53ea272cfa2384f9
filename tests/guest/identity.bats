#!/usr/bin/env bats
# Whatever a disk says about itself, and whatever the kernel calls it, a PV keeps to its own data.
# shellcheck disable=SC2016 # scripts for the guest to expand

# The guest's setup must be the last to be defined.
load ../lib/dynamic
load lib/guest

# leads_to PV MARKER: its path leads to that data.
leads_to() { equal "$(guest_marker "$(pv_path "$1")")" "$2"; }
leads_nowhere() { not guest test -e "$(pv_path "$1")"; }
pv_uids() { pv_list | jq -c '[.items[].metadata.uid] | sort'; }

@test "after a reboot with the disks in another order, each PV leads to its own data or nowhere, even before the agent starts" {
    disks=(nvme-a nvme-b scsi-a scsi-b virtio-a virtio-b)
    declare -A pvs nodes
    for disk in "${disks[@]}"; do
        guest_disk_plug "$disk" "${disk%-*}"
    done
    guest_disk_plug gone scsi
    # udev's only lasting link to each of these goes to the other after the reboot: it names a slot, or is shared.
    declare -A serials=([p]=p [q]=q [x]='a b' [z]=a_b)
    guest_disk_plug p scsi '{"device_id": "slot-1"}'
    guest_disk_plug q scsi '{"device_id": "slot-2"}'
    guest_disk_plug x virtio '{"serial": "a b"}'
    guest_disk_plug z virtio '{"serial": "a_b"}'
    guest udevadm wait --settle /dev/vde
    GUEST_DISK_SIZE=8M guest_disk_plug pool nvme
    unit_class 'deviceSelector: {minSize: 16Mi, maxSize: 1Gi, settleTime: 0s}' 'volumeMode: Block' -- \
        "  $CLASS-pool: {provisioning: Partition, deviceSelector: {serials: [pool], settleTime: 0s}}"
    class_create_dynamic "$CLASS-pool"
    unit_start
    for claim in carved-a carved-b; do
        pvs[$claim]=$(CLASS=$CLASS-pool provision "$claim" Block 2Mi)
        guest_fill "$(pv_path "${pvs[$claim]}")" "$claim"
    done
    for disk in "${disks[@]}" gone; do
        pvs[$disk]=$(disk_pv "$disk") nodes[$disk]=$(guest_disk_node "$disk")
        tenant_fill "${pvs[$disk]}" "$disk"
    done
    for disk in p q x z; do
        pvs[$disk]=$(disk_pv "${serials[$disk]}")
        tenant_fill "${pvs[$disk]}" "$disk"
    done
    uids=$(pv_uids)

    guest systemctl stop localvol
    guest_disk_unplug gone
    guest_shut_down
    guest_reverse_disks
    guest_disk_define p scsi '{"device_id": "slot-2"}'
    guest_disk_define q scsi '{"device_id": "slot-1"}'
    guest_boot
    equal "$(unit_show ActiveState)" inactive
    for disk in "${disks[@]}"; do
        # The kernel probes in parallel, so only virtio is sure to follow the order.
        [[ $disk != virtio-* ]] || not equal "$(guest_disk_node "$disk")" "${nodes[$disk]}"
        leads_to "${pvs[$disk]}" "$disk"
    done
    for disk in gone p q x z carved-a carved-b; do
        leads_nowhere "${pvs[$disk]}"
    done

    unit_start
    for disk in "${disks[@]}" p q x z carved-a carved-b; do
        wait_state "${pvs[$disk]}" Claimed
        leads_to "${pvs[$disk]}" "$disk"
    done
    wait_state "${pvs[gone]}" Missing
    equal "$(pv_uids)" "$uids"

    uid=$(pv_uid "${pvs[virtio-a]}") sum=$(guest_disk_sum virtio-b)
    claim_delete virtio-a
    wait_new_pv "${pvs[virtio-a]}" "$uid"
    guest_disk_is_zero virtio-a
    equal "$(guest_disk_sum virtio-b)" "$sum"

    claim_delete carved-a
    wait_free 4
    not grep -qaF carved-a "$(guest_disk_file pool)"
    leads_to "${pvs[carved-b]}" carved-b
}

@test "disks with no serial, or with one between them, get a PV each, and are never wiped on a guess after a reboot" {
    disks=(bare-a bare-b twin-a twin-b)
    guest_disk_plug bare-a virtio '{"serial": null}'
    guest_disk_plug bare-b virtio '{"serial": null}'
    guest_disk_plug twin-a scsi '{"serial": "twin"}'
    guest_disk_plug twin-b scsi '{"serial": "twin"}'
    guest udevadm wait --settle /dev/{vdb,vdc,sda,sdb}
    unit_select 'maxSize: 1Gi'
    unit_start
    mapfile -t pvs < <(for node in /dev/{vdb,vdc,sda,sdb}; do disk_pv "$node"; done)
    equal "$(printf '%s\n' "${pvs[@]}" | sort -u | wc -l)" 4
    equal "$(agent_status | jq -c '[.volumes[] | select(.hasPV).weakIdentity] | unique')" '[true]'

    # Until a reboot the kernel vouches for them, so they are recycled like any disk.
    tenant_fill "${pvs[0]}" first
    claim_delete first
    wait_new_pv "${pvs[0]}" "$PV_UID"
    guest_disk_is_zero bare-a
    for i in 0 1 2 3; do
        tenant_fill "${pvs[i]}" "tenant-$i"
    done
    equal "$(for disk in "${disks[@]}"; do head -n 1 "$(guest_disk_file "$disk")"; done | sort -u | wc -l)" 4
    sums=$(for disk in "${disks[@]}"; do guest_disk_sum "$disk"; done)

    guest_shut_down
    guest_reverse_disks
    guest_boot
    for i in 0 1 2 3; do
        leads_nowhere "${pvs[i]}"
    done
    claim_delete tenant-0
    claim_delete tenant-2
    wait_pv "${pvs[0]}" Released
    wait_pv "${pvs[2]}" Released
    unit_start

    # A newcomer's PV shows that the agent has been through them all.
    guest_disk_plug newcomer nvme
    newcomer=$(disk_pv newcomer)
    wait_status 'all(.volumes[]; .state | IN("Pending", "Checking", "Wiping") | not)'
    equal "$(pv_list | jq -r '.items[] | select(.status.phase == "Available").metadata.name')" "$newcomer"
    equal "$(for disk in "${disks[@]}"; do guest_disk_sum "$disk"; done)" "$sums"
    leads_nowhere "${pvs[1]}"
    leads_nowhere "${pvs[3]}"
}

@test "a disk that arrives with the serial of a claimed one takes over neither its PV nor its wipe" {
    guest_disk_plug first scsi '{"serial": "twin"}'
    unit_select 'serials: [twin]'
    unit_start
    pv=$(disk_pv twin)
    tenant_fill "$pv" secret

    guest_disk_define second scsi '{"serial": "twin"}'
    mkfs.ext4 -q "$(guest_disk_file second)"
    sum=$(guest_disk_sum second)
    guest_disk_plug second
    disk_refused /dev/sdb HasSignature
    guest udevadm settle
    wait_for leads_to "$pv" secret

    claim_delete secret
    wait_for guest_disk_is_zero first
    disk_pv /dev/sda
    equal "$(guest_disk_sum second)" "$sum"
}

@test "serials with spaces, slashes and dots make no stray link, and their disks are recycled" {
    declare -A serials=([a]='../../../etc/x y' [b]='..' [c]='a /b' [d]='a/../b')
    guest_disk_plug a nvme "{\"serial\": \"${serials[a]}\"}"
    guest_disk_plug b virtio "{\"serial\": \"${serials[b]}\"}"
    guest_disk_plug c scsi "{\"serial\": \"${serials[c]}\"}"
    guest_disk_plug d virtio "{\"serial\": \"${serials[d]}\"}"
    unit_select 'maxSize: 1Gi' 'hostDir: /mnt/links'
    guest mkdir /mnt/links
    unit_start

    for disk in a b c d; do
        pv=$(disk_pv "${serials[$disk]}")
        [[ $(pv_path "$pv") =~ ^/mnt/links/[[:alnum:]][[:alnum:]._-]*$ ]]
        tenant_fill "$pv" "$disk"
        equal "$(head -n 1 "$(guest_disk_file "$disk")")" "$disk"
        claim_delete "$disk"
        wait_new_pv "$pv" "$PV_UID"
        guest_disk_is_zero "$disk"
    done
    equal "$(guest find /mnt -mindepth 1 -printf %y)" dllll
}
