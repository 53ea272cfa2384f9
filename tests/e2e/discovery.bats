#!/usr/bin/env bats
# Entries of a discovery directory are seen as they come and go. The rescan is minutes away, so only events can pass these.

load ../lib/e2e

@test "a link and a mount are offered when they appear, and withdrawn when they go" {
    config_class
    agent_start
    wait_ready
    disk_link a
    wait_pv "$(pv_name a)"
    disk_mount b
    wait_pv "$(pv_name b)"

    rm "$DISKS/a"
    wait_for pv_absent "$(pv_name a)"
    umount "$DISKS/b"
    wait_for pv_absent "$(pv_name b)"
}

@test "the directory, and its parents, may be created later" {
    DISKS=$WORK/not/yet/there
    config_class
    agent_start
    wait_log "$DISKS"
    mkdir -p "$DISKS"
    disk_link a
    wait_pv "$(pv_name a)"
}

@test "the directory may be removed and made again" {
    config_class
    disk_link a
    agent_start
    wait_pv "$(pv_name a)"
    rm -r "$DISKS"
    wait_for pv_absent "$(pv_name a)"

    mkdir "$DISKS"
    disk_link b
    wait_pv "$(pv_name b)"
}

@test "the directory may be mounted over, and uncovered again" {
    config_class
    disk_link below
    agent_start
    wait_pv "$(pv_name below)"

    mount -t tmpfs over "$DISKS"
    wait_for pv_absent "$(pv_name below)"
    disk_link above
    wait_pv "$(pv_name above)"

    umount "$DISKS"
    wait_for pv_absent "$(pv_name above)"
    wait_pv "$(pv_name below)"
}

@test "a plain directory is offered once something is mounted on it" {
    config_class
    mkdir "$DISKS/a"
    agent_start
    wait_state a Skipped
    pv_absent "$(pv_name a)"
    disk_mount a
    wait_pv "$(pv_name a)"
}

@test "a link is offered once its device appears" {
    config_class
    device=$(disk_unused_name)
    ln -s "$device" "$DISKS/a"
    agent_start
    wait_state a Skipped
    disk_attach_as "$device" "$(image_create)"
    wait_pv "$(pv_name a)"
}

@test "odd names are offered, wiped and offered again" {
    config_class "volumeMode: Block"
    # shellcheck disable=SC2016 # a name that a shell would expand
    names=("with space" "диск-é-硬盘" "-dash" 'q"uo\te$(x)%s*')
    for name in "${names[@]}"; do
        disk_link "$name"
    done
    agent_start
    for name in "${names[@]}"; do
        pv=$(pv_name "$name")
        claim_bind "$pv"
        equal "$(pv_get "$pv" .spec.local.path)" "$DISKS/$name"
        disk_fill "$DISKS/$name"
        claim_delete
        wait_new_pv "$pv" "$PV_UID"
        disk_is_zero "$DISKS/$name"
    done
}

@test "bad entries are skipped with a reason while the rest carry on" {
    config_class "volumeMode: Block"
    touch "$DISKS/file"
    ln -s /dev/null "$DISKS/character"
    ln -s loop "$DISKS/loop"
    disk_mount mount
    disk_link good
    agent_start
    wait_pv "$(pv_name good)"
    for name in file character loop mount; do
        wait_state "$name" Skipped '.+'
    done
    equal "$(pv_count)" 1
}

@test "namePattern picks the entries" {
    config_class 'namePattern: "ssd-*,nvme?"'
    for name in hdd-1 nvme10 nvme1 ssd-1; do
        disk_link "$name"
    done
    agent_start
    wait_pv "$(pv_name ssd-1)"
    wait_pv "$(pv_name nvme1)"
    wait_status '.ready and all(.volumes[]; .state != "Pending")'
    equal "$(pv_count)" 2
}

@test "entries are read at mountDir and offered at hostDir" {
    config_write <<<"storageClassMap: {$CLASS: {hostDir: /mnt/$ID, mountDir: $DISKS}}"
    disk_mount a
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    equal "$(pv_get "$pv" .spec.local.path)" "/mnt/$ID/a"
    touch "$DISKS/a/file"
    claim_delete
    wait_new_pv "$pv" "$PV_UID"
    tree_is_empty "$DISKS/a"
}

@test "changes that an overflowing event queue drops are found" {
    config_class 'namePattern: "disk-*"'
    disk_link disk-old
    new=$(disk_create)
    later=$(disk_create)
    agent_start
    wait_state disk-old Available

    agent_signal STOP
    # Each round queues two events.
    perl -e 'for (0 .. $ARGV[1] / 2 + 100) { mkdir "$ARGV[0]/$_" or die; rmdir "$ARGV[0]/$_" or die }' \
        "$DISKS" "$(</proc/sys/fs/inotify/max_queued_events)"
    ln -s "$new" "$DISKS/disk-new"
    rm "$DISKS/disk-old"
    agent_signal CONT
    wait_pv "$(pv_name disk-new)"
    wait_for pv_absent "$(pv_name disk-old)"

    ln -s "$later" "$DISKS/disk-later"
    wait_pv "$(pv_name disk-later)"
}
