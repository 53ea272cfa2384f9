#!/usr/bin/env bats
# LVM pools under the hardened unit, with claims that no pod uses.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/lvm

@test "a volume spans disks and grows, shows no old byte, outlives the ledger, and leaves clean space" {
    lvm_disks 32 a
    lvm_class
    unit_start
    wait_capacity 32Mi 32Mi
    lvm_disks 32 b
    wait_capacity 64Mi 64Mi
    disk_soil a
    disk_soil b

    pv=$(provision data Block 38Mi)
    equal "$(pv_get "$pv" .spec.capacity.storage) $(claim_disks data)" "40Mi a b"
    claim_holds data 0
    claim_fill data
    claim_resize data 100Mi
    wait_event data '.reason == "VolumeResizeFailed" and (.message | test("to 64 MiB at most"))'
    lvm_disks 64 c
    wait_grown data 100Mi
    claim_holds data 40
    wait_capacity 28Mi 28Mi

    # What a tenant makes inside is nothing to the host.
    provision inner Block 16Mi
    guest_sh "mkfs.ext4 -q -L tenant $(claim_device inner); udevadm settle; test ! -e /dev/disk/by-label/tenant"

    guest_sh 'systemctl stop localvol; rm -r /var/lib/localvol /dev/localvol; vgchange --activate n; vgchange --activate y
        test -z "$(dmsetup ls | grep localvol)"; systemctl start localvol'
    wait_state "$pv" Claimed
    wait_for claim_holds data 40

    claim_delete data
    claim_delete inner
    wait_no_volumes
    not disks_have data-data a b c
    provision next Block 64Mi
    claim_holds next 0
    wait_for unit_has_logged "of clean space"
    not grep -P 'StorageMissing|PoolFailed(?!.*does not answer)' <<<"$(unit_journal)"
}

@test "a volume comes back from a deleted claim, another machine and a lost cluster" {
    lvm_disks 32 a b
    lvm_class 'wipeDelay: 1h'
    unit_start
    wait_capacity 64Mi 64Mi
    pv=$(provision data Block 40Mi)
    claim_fill data
    claim_delete data
    wait_state "$pv" Waiting WipeDelayed
    wait_capacity 24Mi 24Mi
    agent_command release "$pv" --keep-data --claim "$NAMESPACE/data"
    equal "$(provision data Block 40Mi)" "$pv"

    move_to_new_node
    claim_holds data 40
    wait_capacity 24Mi 24Mi

    agent_status >"$WORK/saved.json"
    lose_machine
    claim_delete data
    pv_delete "$pv"
    wait_for pv_absent "$pv"
    node_create
    unit_start
    take_over "$NODE" --from "$WORK/saved.json"
    equal "$(provision data Block 40Mi)" "$pv"
    claim_holds data 40
}

@test "a node that returns with a new disk reports it as the successor of its lost volume" {
    lvm_disks 32 a
    lvm_class -- "nodeCleanup: {storageClassNames: [$CLASS], delay: 2s, deleteClaims: true}"
    unit_start
    wait_capacity 32Mi 32Mi
    pv=$(provision data Block 8Mi)
    wait_state "$pv" Claimed
    lose_machine
    guest_disk_unplug a
    node_create
    unit_start
    wait_state "$pv" 'Missing|Pending'
    equal "$(pv_get "$pv" '.metadata.annotations["localvol.io/replaced-by"]')" null
    lvm_disks 32 b
    WAIT=150 wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/replaced-by"]'
    provision next Block 8Mi
}

@test "a stripe runs across the disks that have room, and all that is published can be had" {
    lvm_disks 32 a b
    lvm_disks 8 c
    lvm_class 'layout: Stripe'
    unit_start
    wait_capacity 72Mi 64Mi
    stripes() { guest_sh "dmsetup table \$(realpath $(claim_device "$1"))" | awk '{ print $3 == "striped" ? $4 : 1 }' | xargs; }

    provision wide Block 24Mi
    equal "$(stripes wide)" 3
    claim_fill wide
    wait_capacity 48Mi 48Mi
    claim_resize wide 32Mi
    wait_grown wide 32Mi
    equal "$(stripes wide)" "3 2"
    claim_holds wide 24
    provision rest Block 40Mi
    equal "$(stripes rest)" 2
    wait_capacity 0 0

    # Its parts go to wherever there is room.
    lvm_disks 12 d
    lvm_disks 20 e
    wait_capacity 32Mi 24Mi
    agent_command retire a --yes
    guest_disk_unplug a
    claim_holds rest 0
    claim_holds wide 24
}

@test "in someone else's group, their volumes stay as they are, and what they freed is zeroed" {
    lvm_disks 32 a b
    guest_sh "rm -rf /dev/theirs; vgcreate --quiet theirs $(guest_disk_link a) $(guest_disk_link b)"'
        lvcreate --quiet --size 8M --name kept theirs; lvcreate --quiet --extents 100%FREE --name gone theirs'
    guest_fill /dev/theirs/kept their-data
    guest_fill /dev/theirs/gone leftover
    guest_sh 'udevadm settle; lvremove --quiet --yes theirs/gone'
    unit_class 'provisioning: LVM' 'volumeGroup: theirs'
    unit_start
    wait_capacity 64Mi 64Mi

    provision data Block 8Mi
    claim_fill data
    claim_resize data 16Mi
    wait_grown data 16Mi
    claim_holds data 8
    claim_fill data

    from=$(claim_disks data | cut -d ' ' -f 1)
    run -1 agent_command retire "$from" --wipe --yes
    contains "$output" "not localvol's to erase"

    # The agent dies just as the move has freed the old place.
    guest_sh 'mkdir /mnt/bin; install /dev/stdin /mnt/bin/lvm' <<'SCRIPT'
#!/bin/sh
/usr/sbin/lvm "$@" || exit
[ "$1" != lvpoll ] || kill -KILL "$PPID"
SCRIPT
    unit_override Restart=no Environment=PATH=/mnt/bin:/usr/sbin:/usr/bin
    guest systemctl restart localvol
    wait_for agent_command retire "$from" --yes --no-wait
    wait_for guest systemctl is-failed --quiet localvol
    disks_have data-data "$from"
    guest_sh 'rm /mnt/bin/lvm; systemctl start localvol'
    wait_for not disks_have data-data "$from"

    run -1 agent_command retire "$from" --yes
    contains "$output" vgreduce
    wait_disk "$from" '.*' InForeignGroup
    [[ $(claim_disks data) != *$from* ]]
    claim_holds data 16
    not disks_have data-data "$from"
    kept=$(guest_sh 'lvs --noheadings --options devices theirs/kept')
    [[ $kept != *"$(guest realpath "$(guest_disk_link "$from")")("* ]] || guest pvmove --quiet --interval 1 "$(guest_disk_link "$from")"
    guest vgreduce --quiet theirs "$(guest_disk_link "$from")"
    wait_status 'all(.volumes[]; .reason != "InForeignGroup")'

    move_to_new_node
    claim_holds data 16
    pv_patch "$(claim_volume data)" '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}'

    claim_delete data
    wait_json '[.volumes[].pool.volumes] == [0]' agent_status
    equal "$(lvm_volumes) $(guest_marker /dev/theirs/kept)" "kept their-data"
    not disks_have data-data a b
}

@test "a kill in the middle of a growth leaves nothing suspended, and without lvm other classes work" {
    lvm_disks 32 a
    lvm_class
    unit_start
    provision data Block 8Mi
    claim_fill data
    suspended=$(guest_sh "echo /sys/block/\$(basename \$(realpath $(claim_device data)))/dm/suspended")

    unit_override Restart=no
    guest systemd-run --quiet --unit test-killer bash -c "until read -r state <$suspended && ((state)); do :; done
        echo 1 >/sys/fs/cgroup/system.slice/localvol.service/cgroup.kill"
    claim_resize data 16Mi
    wait_for guest systemctl is-failed --quiet localvol
    equal "$(guest cat "$suspended")" 0
    claim_holds data 8

    guest_disk_plug whole nvme
    unit_configure <<YAML
storageClassMap:
  $CLASS: {provisioning: LVM, deviceSelector: {serials: [a], settleTime: 0s}}
  $CLASS-whole: {volumeMode: Block, deviceSelector: {serials: [whole], settleTime: 0s}}
YAML
    class_create "$CLASS-whole"
    unit_override Environment=PATH=/usr/bin
    guest systemctl start localvol
    wait_disk a Waiting ToolMissing "lvm is not installed"
    disk_pv whole

    unit_override Restart=no
    guest_sh 'modprobe --remove dm-raid; mkdir -p /run/modprobe.d; echo install dm-raid /bin/false >/run/modprobe.d/test.conf'
    lvm_class 'layout: Mirror'
    guest systemctl restart localvol
    run wait_disk a Waiting ToolMissing dm-raid
    guest rm /run/modprobe.d/test.conf
    equal "$status" 0

    lvm_class
    wait_grown data 16Mi
    claim_holds data 8
    equal "$(lvm_volumes | wc -w)" 1
}

@test "a mirror lies on unequal disks, a disk grows, a renamed class takes the pool over, and the node is wiped" {
    lvm_disks 32 a
    lvm_disks 12 b c
    lvm_class 'layout: Mirror'
    unit_start
    wait_capacity 20Mi 20Mi
    for disk in a b c; do disk_soil "$disk"; done
    pv=$(provision data Block 16Mi)
    equal "$(claim_disks data)" "a b c"
    claim_holds data 0
    claim_fill data

    qmp block_resize "{\"node-name\": \"b\", \"size\": $((28 << 20))}"
    guest_sh "echo 1 >/sys/block/$(basename "$(guest_disk_node b)")/device/rescan"
    wait_status '.volumes[] | select(.serial == "b" and .pool) | .pool.totalBytes == 20971520'
    claim_resize data 20Mi
    wait_grown data 20Mi
    claim_holds data 16
    contains "$(agent_command scan --node-name "$NODE")" "$pv"

    class_create_dynamic "$CLASS-new"
    CLASS=$CLASS-new lvm_class 'layout: Mirror'
    wait_disk a Skipped ForeignPool
    agent_command release "$(guest_disk_link a)" --keep-data
    wait_status '[.volumes[] | select(.pool and .state == "Available")] | length == 3'
    claim_holds data 16
    CLASS=$CLASS-new wait_capacity 4Mi 4Mi
    equal "$(claim_warnings data | jq -c '[.items[].reason] - ["StorageMissing", "NotConfigured", "ForeignPool"]')" '[]'

    claim_delete data
    wait_no_volumes
    agent_command retire --all --wipe --yes
    for disk in a b c; do guest_disk_is_zero "$disk"; done
}
