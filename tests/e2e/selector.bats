#!/usr/bin/env bats
# Device selectors, with no udevd: which disks are taken, and the links that their PVs point to.

load ../lib/e2e
load ../lib/selector

@test "a hot-plugged disk is offered, claimed by its label, wiped and offered again" {
    disk=$(disk_unused_name)
    config_selector "$disk"
    agent_start
    wait_ready
    disk_attach_as "$disk" "$(image_create)"
    wait_disk "$disk" Available
    pv=$(disk_get "$disk" .name)
    link=$(pv_get "$pv" .spec.local.path)
    equal "${link%/*}" "$(agent_state_dir)/links/$CLASS"
    equal "$(readlink -e "$link")" "$disk"

    uid=$(pv_uid "$pv")
    claim_create data Block 1 "selector: {matchLabels: {localvol.io/media: $(disk_get "$disk" .media)}}"
    equal "$(claim_volume data)" "$pv"
    disk_fill "$disk"
    mkfs.ext4 -qF -E nodiscard "$disk"
    claim_delete
    wait_new_pv "$pv" "$uid"
    disk_is_zero "$disk"
    equal "$(readlink -e "$link")" "$disk"

    disk_detach "$disk"
    wait_for pv_absent "$pv"
    wait_for not test -L "$link"
}

@test "each disk that is not blank and unused is refused under its own reason, and left as it is" {
    read_only=$(disk_create 16M --read-only) empty=$(disk_create 0) signed=$(disk_create) parted=$(disk_create)
    mounted=$(disk_create) swap=$(disk_create) busy=$(disk_create) free=$(disk_create)
    mkfs.ext4 -q "$signed"
    disk_partition "$parted" uefi
    mkfs.ext4 -q "$mounted"
    mkdir "$WORK/mnt"
    mount "$mounted" "$WORK/mnt"
    mkswap -q "$swap"
    swapon "$swap"
    # shellcheck disable=SC2016 # Perl's variables
    process_start "$WORK/holder" perl -MFcntl -e 'sysopen my $f, $ARGV[0], O_RDONLY | O_EXCL or die; warn "open"; sleep' "$busy"
    wait_for grep -q open "$WORK/holder.log"
    sums=$(disk_sum "$signed" && disk_sum "$parted")

    config_selector "$read_only, $empty, $signed, $parted, ${parted}p1, $mounted, $swap, $busy, $free" "" "onExistingData: Offer"
    agent_start
    wait_disk "$read_only" Skipped ReadOnly
    wait_disk "$empty" Skipped ZeroSize
    wait_disk "$signed" Skipped HasSignature
    wait_disk "$parted" Skipped HasPartitionTable
    wait_disk "${parted}p1" Skipped BootPartition
    wait_disk "$mounted" Skipped Mounted
    wait_disk "$swap" Skipped Swap
    wait_disk "$busy" Skipped Busy
    wait_disk "$free" Available
    equal "$(pv_count)" 1
    equal "$(disk_sum "$signed" && disk_sum "$parted")" "$sums"

    process_stop "$WORK/holder"
    wait_disk "$busy" Available
}

@test "a new disk is left to others for settleTime" {
    taken=$(disk_unused_name) free=$(disk_unused_name)
    SETTLE=1h config_selector "$taken, $free"
    agent_start
    wait_ready
    disk_attach_as "$taken" "$(image_create)"
    disk_attach_as "$free" "$(image_create)"
    wait_disk "$taken" Skipped Settling
    wait_disk "$free" Skipped Settling
    equal "$(pv_count)" 0

    mkfs.ext4 -q "$taken"
    SETTLE=3s config_selector "$taken, $free"
    wait_disk "$free" Available
    wait_disk "$taken" Skipped HasSignature
    equal "$(pv_count)" 1
}

@test "a tenant's partition is not a volume, and goes with the wipe" {
    disk=$(disk_create)
    config_selector "$disk, ${disk}p1"
    agent_start
    wait_disk "$disk" Available
    pv=$(disk_get "$disk" .name)
    claim_bind "$pv"
    disk_partition "$disk" linux
    wait_disk "${disk}p1" Skipped InsideVolume
    not agent_command release "${disk}p1" --wipe
    equal "$(pv_count)" 1

    claim_delete
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
    wait_status '.volumes | length == 1'
}

@test "a disk that two classes select goes to neither, until size limits tell them apart" {
    small=$(disk_create 16M) large=$(disk_create 64M) huge=$(disk_create 256M)
    class_create "$CLASS-b"
    two_classes() {
        config_write <<END
storageClassMap:
  $CLASS: {deviceSelector: {paths: [$small, $large, $huge], deviceTypes: [loop], settleTime: 0s, $1}}
  $CLASS-b: {deviceSelector: {paths: [$small, $large, $huge], deviceTypes: [loop], settleTime: 0s, $2}}
END
    }
    two_classes
    agent_start
    wait_status '[.volumes[].reason] | length == 6 and unique == ["MatchedByTwoClasses"]'
    not agent_command release "$small" --wipe
    equal "$(pv_count)" 0

    two_classes "maxSize: 16Mi" "minSize: 64Mi, maxSize: 128Mi"
    wait_status '[.volumes[].state] == ["Available", "Available"]'
    equal "$(disk_get "$small" .class) $(disk_get "$large" .class)" "$CLASS $CLASS-b"
}

@test "nodeSelector follows the Node's labels" {
    disk=$(disk_create)
    config_selector "$disk" "" "nodeSelector: {pool: db}"
    agent_start
    wait_disk "$disk" Skipped NodeNotSelected
    not agent_command release "$disk" --wipe
    equal "$(pv_count)" 0

    node_patch '{"metadata": {"labels": {"pool": "db"}}}'
    wait_disk "$disk" Available
    pv=$(disk_get "$disk" .name)
    wait_pv "$pv"
    node_patch '{"metadata": {"labels": {"pool": "web"}}}'
    wait_for pv_absent "$pv"
    wait_disk "$disk" Skipped NodeNotSelected
}

@test "after a reboot that renumbers disks, links under hostDir lead nowhere, and then to the same disks" {
    first=$(disk_create) second=$(disk_create)
    first_image=$(disk_image "$first") second_image=$(disk_image "$second")
    config_selector "$first, $second" "" "hostDir: $DISKS"
    agent_start
    wait_disk "$first" Available
    wait_disk "$second" Available
    pv=$(disk_get "$first" .name) link=$(disk_get "$first" .path) spare=$(disk_get "$second" .path)
    equal "${link%/*}" "$DISKS"
    claim_bind "$pv"
    disk_fill "$link"

    agent_kill
    rm "$(readlink "$link")" "$(readlink "$spare")" # /dev starts empty
    disk_detach "$second"
    disk_replace "$first" "$second_image"
    disk_attach_as "$second" "$first_image"
    not test -e "$link"
    not test -e "$spare"

    agent_start
    wait_disk "$second" Claimed
    wait_disk "$first" Available
    wait_for test -e "$link" -a -e "$spare"
    equal "$(readlink -e "$link") $(readlink -e "$spare")" "$second $first"
    equal "$(pv_uid "$pv") $(pv_count)" "$PV_UID 2"
    disk_has "$link"

    claim_delete
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$second"
}

@test "a claimed disk's link never comes to lead to the disk that takes its kernel name" {
    disk=$(disk_create)
    image=$(disk_image "$disk")
    config_selector "$disk"
    agent_start
    wait_disk "$disk" Available
    pv=$(disk_get "$disk" .name) link=$(disk_get "$disk" .path)
    claim_bind "$pv"

    disk_detach "$disk"
    wait_state "$pv" Missing
    wait_for not test -L "$link"
    agent_stop
    disk_attach_as "$disk" "$(image_create)"
    not test -e "$link"

    agent_start
    wait_disk "$disk" Available
    not test -e "$link"
    disk_replace "$disk" "$image"
    wait_state "$pv" Claimed
    wait_for test "$link" -ef "$disk"
}

@test "a selector that is narrowed leaves a claimed disk to its claim" {
    used=$(disk_create) spare=$(disk_create) other=$(disk_unused_name)
    config_selector "$used, $spare"
    agent_start
    wait_disk "$used" Available
    wait_disk "$spare" Available
    pv=$(disk_get "$used" .name) link=$(disk_get "$used" .path) spare_pv=$(disk_get "$spare" .name)
    claim_bind "$pv"
    disk_fill "$used"

    config_selector "$other"
    wait_for pv_absent "$spare_pv"
    agent_restart
    wait_state "$pv" Claimed NotConfigured
    equal "$(readlink -e "$link")" "$used"

    claim_delete
    wait_state "$pv" Waiting NotConfigured
    disk_has "$used"
    config_selector "$used"
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$used"
}
