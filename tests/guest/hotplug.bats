#!/usr/bin/env bats
# Disks that come and go under the running agent.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

@test "hot-plugged NVMe and SCSI disks are offered with their media and model; an unplugged one is withdrawn" {
    unit_select 'models: ["QEMU*"]'
    unit_start
    guest_disk_plug fast nvme
    guest_disk_plug flash scsi '{"rotation_rate": 1}'
    guest_disk_plug slow scsi '{"rotation_rate": 7200, "product": "QEMU Spinner/2"}'
    fast=$(disk_pv fast) flash=$(disk_pv flash) slow=$(disk_pv slow)

    labels='.metadata.labels | "\(.["localvol.io/media"]) \(.["localvol.io/model"])"'
    equal "$(pv_get "$fast" "$labels")" 'nvme QEMU_NVMe_Ctrl'
    equal "$(pv_get "$flash" "$labels")" 'ssd QEMU_HARDDISK'
    equal "$(pv_get "$slow" "$labels")" 'hdd QEMU_Spinner_2'
    equal "$(pv_get "$fast" .spec.capacity.storage)" 32Mi
    equal "$(guest realpath "$(pv_path "$fast")")" "$(guest_disk_node fast)"
    claim_create data Block 1 'selector: {matchLabels: {localvol.io/media: hdd}}'
    equal "$(claim_volume data)" "$slow"

    guest_disk_unplug fast
    guest_disk_unplug flash
    wait_for pv_absent "$fast"
    wait_for pv_absent "$flash"
    guest_disk_plug fast
    equal "$(disk_pv fast)" "$fast"
}

@test "each key of a selector narrows the match" {
    guest_disk_plug fast nvme
    guest_disk_plug flash scsi '{"rotation_rate": 1, "vendor": "ACME"}'
    GUEST_DISK_SIZE=64M guest_disk_plug slow scsi
    guest_disk_plug cloud virtio
    guest_disk_link cloud
    guest udevadm settle

    while IFS='|' read -r -u 5 selector serials; do
        unit_select "$selector"
        equal "$selector: $(guest localvol scan --json | jq -r '[.volumes[] | select(.class).serial] | sort | join(" ")')" "$selector: $serials"
    done 5<<'CASES'
paths: ["/dev/disk/by-id/nvme-*"]|fast
paths: ["/dev/sd?"], excludePaths: ["/dev/disk/by-id/*_slow"]|flash
vendors: [ACME]|flash
serials: ["f*", cloud]|cloud fast flash
rotational: false|fast flash
udev: {ID_BUS: scsi}|flash slow
minSize: 33Mi, maxSize: 1Gi|slow
CASES
}

@test "a hot-plugged disk is left alone for settleTime, and someone else may take it meanwhile" {
    unit_class 'deviceSelector: {models: ["QEMU*"], settleTime: 1h}' 'volumeMode: Block'
    unit_start
    guest_disk_plug theirs nvme
    guest_disk_plug ours scsi
    disk_refused theirs Settling
    disk_refused ours Settling
    guest mkfs.ext4 -q "$(guest_disk_link theirs)"

    unit_class 'deviceSelector: {models: ["QEMU*"], settleTime: 3s}' 'volumeMode: Block'
    disk_pv ours
    disk_refused theirs HasSignature ext4
    guest_disk_plug later scsi
    disk_pv later
}

@test "a disk that is pulled while claimed gets a warning, and is held when it is back" {
    guest_disk_plug pulled scsi
    unit_select 'models: ["QEMU*"]'
    unit_start
    pv=$(disk_pv pulled)
    tenant_fill "$pv" secret
    node=$(guest_disk_node pulled)

    guest_disk_unplug pulled
    wait_state "$pv" Missing
    wait_event "$pv" '.type == "Warning"'
    wait_event secret '.type == "Warning"'

    # A stranger gets its kernel name.
    guest_disk_define stranger scsi
    mkfs.ext4 -q "$(guest_disk_file stranger)"
    sum=$(guest_disk_sum stranger)
    guest_disk_plug stranger
    equal "$(guest_disk_node stranger)" "$node"
    disk_refused stranger HasSignature
    not guest test -e "$(pv_path "$pv")"
    claim_delete secret
    wait_pv "$pv" Released
    wait_state "$pv" Missing
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/hold"] == "OtherWriter"'

    guest_disk_plug pulled
    wait_state "$pv" Held OtherWriter
    agent_command release "$pv" --wipe --yes
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero pulled
    equal "$(guest_disk_sum stranger)" "$sum"
}

@test "a disk that grows raises its PV's capacity" {
    guest_disk_plug growing virtio
    unit_select 'serials: [growing]'
    unit_start
    pv=$(disk_pv growing)
    qmp block_resize '{"node-name": "growing", "size": 67108864}'
    wait_object "$PVS/$pv" '.spec.capacity.storage == "64Mi"'
}

@test "with udevd stopped, disks are still offered, wiped and withdrawn" {
    guest systemctl stop systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udevd.service
    guest_disk_plug early scsi
    unit_select 'models: ["QEMU*"]'
    unit_start
    guest_disk_plug late nvme
    early=$(disk_pv early) late=$(disk_pv late)

    tenant_fill "$late" secret
    equal "$(head -n 1 "$(guest_disk_file late)")" secret
    claim_delete secret
    wait_new_pv "$late" "$PV_UID"
    guest_disk_is_zero late

    guest_disk_unplug early
    wait_for pv_absent "$early"
    not guest systemctl --quiet is-active systemd-udevd

    # udev's links are no reason for a second PV.
    guest_sh 'systemctl start systemd-udevd; udevadm trigger --settle --subsystem-match block'
    guest_disk_plug early
    equal "$(disk_pv early) $(disk_pv late) $(pv_count)" "$early $late 2"
}
