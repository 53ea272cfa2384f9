#!/usr/bin/env bats
# kill -9 after each durable step of a carved volume's life.
# shellcheck disable=SC2034,SC2153 # the harness has these variables
# shellcheck disable=SC2016 # a script for sh to expand

# bats file_tags=long
load ../lib/e2e
load ../lib/dynamic

setup_file() { cc -shared -fPIC -o "$BATS_FILE_TMPDIR/crash.so" "$ROOT/tests/lib/crash.c"; }

# The agent dies at its Nth flush after `crash_after N`.
fragile_start() {
    printf '#!/bin/sh\nCRASH_COUNTDOWN=%q LD_PRELOAD=%q ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 exec %q "$@"\n' \
        "$WORK/countdown" "$BATS_FILE_TMPDIR/crash.so" "$LOCALVOL" >"$WORK/fragile"
    chmod +x "$WORK/fragile"
    LOCALVOL=$WORK/fragile agent_start
}
crash_after() { truncate -s "$1" "$WORK/countdown"; }
has_crashed() { [[ ! -s $WORK/countdown ]]; }

dead_or() { ! agent_alive || "$@"; }
is_bound() { [[ $(api GET "$(claim_path "$1")") == *'"phase":"Bound"'* ]]; }
is_empty() { [[ $(agent_command status) == *"with 0 volumes"* && $(agent_command status) != *pvc-* ]]; }

# survive COMMAND...: waits for it to succeed, and starts the agent again if it dies meanwhile.
survive() {
    wait_for dead_or "$@"
    agent_alive || { fragile_start && wait_for "$@"; }
}

# each_step FUNCTION: runs it with a crash at the first flush, the second, and so on, until it ends without one.
each_step() {
    fragile_start
    wait_for is_empty
    for ((step = 1; ; step++)); do
        crash_after "$step"
        "$1" "c$step"
        has_crashed || break
    done
    agent_kill # or a last flush might
    ((step > 5))
    wait_json '.items == []' pv_list
}

partition_life() {
    request "$1" Block 3Mi
    survive is_bound "$1"
    link=$(agent_state_dir)/links/$CLASS/$(claim_volume "$1")
    survive test -b "$link"
    disk_is_zero "$link"
    equal "$(partx -gro SECTORS "$disk" | xargs)" 6144
    disk_fill "$link"
    claim_delete "$1"
    survive is_empty
    not disk_has "$disk"
}

@test "Partition: a crash at any step makes no duplicate, and leaks neither data nor space" {
    disk=$(pool_disk a 8M)
    disk_poke "$disk" leftover
    config_partition
    each_step partition_life
    equal "$(extents "$disk")" ""
    contains "$(sfdisk --verify "$disk" 2>&1)" "No errors detected"
}

directory_life() {
    request "$1" Filesystem 3Mi
    survive is_bound "$1"
    pv=$(claim_volume "$1")
    equal "$(echo "$DISKS"/pool/*-*-*)" "$DISKS/pool/${pv#pvc-}"
    echo tenant-secret >"$DISKS/pool/${pv#pvc-}/data/file"
    claim_delete "$1"
    survive is_empty
}

@test "Directory: a crash at any step makes no duplicate, and leaves nothing behind" {
    disk_mount pool
    config_directory "quota: false"
    each_step directory_life
    equal "$(find "$DISKS/pool" -mindepth 1 -printf '%P\n' | sort | xargs)" "localvol-pool lost+found"
}

# The claim goes while the agent is down, and every other time so does the ledger.
abandoned_life() {
    crash_after $((step * 3 - 2))
    request "$1" Block 3Mi
    wait_for dead_or is_bound "$1"
    has_crashed || { crash_after 1000 && claim_delete "$1" && survive is_empty && return; }
    wait_for not agent_alive
    claim_delete "$1"
    ((step % 2)) || rm "$(agent_state_dir)/ledger"
    fragile_start
    wait_ready
    wait_for is_empty
}

@test "a claim that is deleted midway leaks no space" {
    disk=$(pool_disk a 8M)
    disk_poke "$disk" leftover
    config_partition
    each_step abandoned_life
    equal "$(extents "$disk")" ""
}

@test "a takeover goes on after a crash at any step" {
    local first=$NODE old
    pool_disk a 8M
    config_partition
    agent_start
    pv=$(provision data Block 3Mi)
    disk_fill "$(pv_path "$pv")"
    take_over() { agent_command takeover "$old" --yes --timeout 2m --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig"; }

    for ((step = 1; ; step++)); do
        agent_kill
        api DELETE "$NODES/$NODE" >/dev/null
        old=$NODE NODE=$first-$step AGENT=$step
        node_create
        fragile_start
        wait_status '.ready and any(.volumes[]; .reason == "ForeignPool")'
        crash_after "$step"
        take_over || true
        survived=$(stat -c %s "$WORK/countdown")
        crash_after 0
        agent_kill || true
        agent_start
        wait_ready
        take_over
        equal "$(claim_volume data) $(pv_get "$pv" '.metadata.labels["localvol.io/node"]')" "$pv $NODE"
        wait_for disk_has "$(pv_path "$pv")"
        ((survived == 0)) || break
    done
    ((step > 4))
}
