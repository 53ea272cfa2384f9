#!/usr/bin/env bats
# Whose a pool is, what becomes of data without a PV, and the operator's commands.

bats_require_minimum_version 1.5.0
load ../lib/e2e
load ../lib/dynamic

# A pool of 16 MiB on $disk, whose volume $pv at $link has a tenant's data.
pool_with_tenant() {
    disk=$(pool_disk a 18M)
    config_partition
    agent_start
    pv=$(provision data Block 4Mi)
    link=$(pv_path "$pv")
    disk_fill "$link"
    wait_state "$pv" Claimed
}

lose_ledger() { agent_stop && rm -r "$(agent_state_dir)"; }

# The PV and its claim go while the agent is not looking.
lose_pv() { claim_delete && pv_delete "$pv" && wait_for pv_absent "$pv"; }

@test "a lost ledger loses nothing, also after a reboot with a torn table" {
    pool_with_tenant
    other=$(provision other Filesystem 2Mi)
    disk_fill "$(pv_path "$other")" second-tenant
    lose_ledger
    claim_delete other
    wait_pv "$other" Released

    # The disk comes back under another name, with no primary table, so the kernel finds no partitions.
    image=$(disk_image "$disk")
    disk_detach "$disk"
    dd if=/dev/zero of="$image" bs=512 seek=2 count=1 conv=notrunc status=none
    disk=$(disk_attach "$image")
    ln -sfn "$disk" "$DISKS/a"
    agent_start
    wait_state "$pv" Claimed '()'
    wait_for disk_has "$link"
    wait_free 12
    not disk_has "$disk" second-tenant
    contains "$(sfdisk --verify "$disk" 2>&1)" "No errors detected"
    equal "$(sfdisk --verify "$disk" 2>&1 | grep -c corrupt)" 0
}

@test "a pool that is pulled leaves links that lead nowhere, and its volumes are back when it is" {
    pool_with_tenant
    image=$(disk_image "$disk")
    disk_detach "$disk"
    wait_state "$pv" Missing
    wait_capacity 0 0

    # Another pool gets the kernel's names for the disk and its first partition.
    disk_attach_as "$disk" "$(image_create 18M)"
    wait_free 16
    provision other Block 4Mi
    [[ -b ${disk}p1 && ! -e $link ]]

    ln -s "$(disk_attach "$image")" "$DISKS/b"
    wait_state "$pv" Claimed '()'
    wait_for disk_has "$link"
    wait_free 24
}

@test "on a weak disk a volume outlives a reboot, and is then wiped only on request" {
    # A file on ramfs has nothing that tells it from a later one.
    mkdir "$WORK/ram"
    mount -t ramfs none "$WORK/ram"
    truncate -s 18M "$WORK/ram/image"
    disk=$(disk_attach "$WORK/ram/image")
    ln -s "$disk" "$DISKS/a"
    config_partition
    agent_start
    pv=$(provision data Block 4Mi)
    link=$(pv_path "$pv")
    disk_fill "$link"
    agent_stop
    disk_detach "$disk"
    disk=$(disk_attach "$WORK/ram/image")
    ln -sfn "$disk" "$DISKS/a"

    agent_start
    wait_state "$pv" Claimed IdentityInDoubt
    wait_for disk_has "$link"
    provision other Block 2Mi
    claim_delete
    wait_state "$pv" Held IdentityInDoubt
    disk_has "$link"
    agent_command release "$pv" --wipe
    wait_free 14
    not disk_has "$disk"
}

@test "a volume with data and no PV is held, until an operator keeps or wipes it" {
    pool_with_tenant
    lose_ledger
    lose_pv
    agent_start
    wait_state "$pv" Held NotZero
    wait_free 12

    agent_command release "$pv" --keep-data --claim "$NAMESPACE/heir"
    claim_create heir Block 4Mi
    equal "$(claim_volume heir)" "$pv"
    disk_has "$link"
    claim_delete heir
    wait_state "$pv" Retained
    agent_command release "$pv" --wipe
    wait_free 16
    not disk_has "$disk"
}

@test "a pool of another node or cluster is left alone, until an operator takes it over" {
    pool_with_tenant
    lose_ledger
    lose_pv
    sum=$(disk_sum "$disk")

    # In another cluster the names may well be the same.
    api DELETE "/api/v1/nodes/$NODE" >/dev/null
    node_create "$NODE"
    agent_start
    wait_state "$disk" Skipped ForeignPool
    not agent_command retire --all --wipe
    lose_ledger

    NODE=$NODE-b
    node_create "$NODE"
    agent_start
    wait_state "$disk" Skipped ForeignPool
    request early Block 1Mi
    wait_handed_back early
    equal "$(disk_sum "$disk")" "$sum"

    agent_command release "$disk" --keep-data
    wait_state "$pv" Held NotZero
    wait_free 12
    provision late Block 12Mi
    disk_has "${disk}p1"
    claim_delete late
    wait_free 12

    # A class of another name finds it just as foreign.
    CLASS=$CLASS-new
    class_create_dynamic "$CLASS"
    config_partition
    wait_state "$disk" Skipped ForeignPool
    agent_command release "$disk" --wipe
    wait_free 16
    not disk_has "$disk"
}

@test "only a blank disk becomes a pool, and one with a stranger's partition is not changed" {
    used=$(pool_disk used)
    mkfs.ext4 -q "$used"
    used_sum=$(disk_sum "$used")
    pool_with_tenant
    wait_state "$used" Skipped HasSignature
    equal "$(disk_sum "$used")" "$used_sum"

    echo 'start=10MiB,size=2MiB' | flock "$disk" sfdisk -q --append --no-reread --no-tell-kernel "$disk"
    wait_state "$disk" Waiting PoolAltered
    request more Block 1Mi
    wait_handed_back more
    claim_delete
    wait_state "$pv" Waiting PoolAltered
    equal "$(extents "$disk")" "1+4 10+2"

    flock "$disk" sfdisk -q --delete --no-reread --no-tell-kernel "$disk" 2
    wait_free 16
    disk_grow "$disk" 34M
    wait_free 32
    provision grown Block 32Mi
}

@test "a static class offers neither a pool nor its volumes" {
    pool_with_tenant
    lose_ledger
    lose_pv
    dd if=/dev/zero of="${disk}p1" bs=1M count=4 conv=fsync status=none
    ln -s "${disk}p1" "$DISKS/part"
    CLASS=$CLASS-static
    class_create "$CLASS"
    config_class "volumeMode: Block" "onExistingData: Offer"
    agent_start
    wait_state a Held PartOfPool
    wait_state part Held PartOfPool

    config_write <<<"storageClassMap: {$CLASS: {deviceSelector: {paths: [${disk}p1], deviceTypes: [part], settleTime: 0s}}}"
    wait_status "[.volumes[] | .state + .reason] == [\"SkippedPartOfPool\"]"
    equal "$(pv_count)" 0
}

@test "a pool can be cordoned, and is retired once its volumes are gone" {
    pool_with_tenant
    run -1 agent_command retire "$pv"
    contains "$output" "part of the pool $disk"
    agent_command cordon "$disk"
    wait_capacity 0 0
    request more Block 1Mi
    wait_handed_back more
    agent_command uncordon "$disk"
    wait_capacity 12Mi 12Mi

    run -1 agent_command retire "$disk" --wipe
    contains "$output" "it is Claimed"
    run -1 agent_command release "$disk" --wipe
    contains "$output" "still has volumes"
    disk_has "$link"
    claim_delete
    wait_state "$disk" Retired '()'
    contains "$(agent_command retire "$disk" --wipe)" "safe to pull"
    disk_is_zero "$disk"

    agent_command uncordon "$disk"
    wait_free 16
}

@test "a pool is not erased from under a claim or a stranger's partition" {
    pool_with_tenant
    shared=$(pool_disk shared 18M)
    wait_state "$shared" Available
    echo 'start=10MiB,size=2MiB' | flock "$shared" sfdisk -q --append --no-reread --no-tell-kernel "$shared"
    wait_state "$shared" Waiting PoolAltered
    sum=$(disk_sum "$shared")

    agent_stop
    for mib in 0 17; do dd if=/dev/zero of="$disk" bs=1M seek=$mib count=1 conv=fsync status=none; done
    agent_start
    wait_ready
    wait_state "$disk" 'Skipped|Waiting|Held'
    wait_state "$shared" Waiting PoolAltered
    run -1 agent_command release "$disk" --wipe
    contains "$output" "still has volumes"

    run -1 agent_command retire --all --wipe
    wait_state "$shared" Retired HoldsData
    equal "$(disk_sum "$shared")" "$sum"
    disk_has "$disk"
}

@test "a pool with files in an unfinished directory does not retire as empty" {
    disk_mount pool
    config_directory "quota: false"
    agent_start
    wait_state pool Available
    agent_stop
    left=$DISKS/pool/.unfinished-22222222-2222-4222-8222-222222222222
    mkdir -p "$left/data"
    printf 'size=1048576\nproject=0\n' >"$left/localvol-volume"
    echo tenant-secret >"$left/data/file"

    agent_start
    wait_state pool Available
    agent_command retire pool
    wait_state pool Retired HoldsData
    contains "$(volume_get pool .message)" ".unfinished directory that is not empty"
    [[ -s $left/data/file ]]
}
