#!/usr/bin/env bats
# Data that has no signature, on storage of which the agent knows little or nothing.
# shellcheck disable=SC2034 # $sum is shared with hazards.bash

load ../lib/hazards

# pages DEVICE MIB: a MiB of raw database pages at that place.
pages() { yes tenant-secret | dd of="$1" bs=1M count=1 seek="$2" iflag=fullblock conv=fsync,notrunc status=none; }

@test "a new disk is offered only if it reads as zeros or as ones" {
    config_class "volumeMode: Block"
    disk_link zeros
    tr '\0' '\377' </dev/zero | dd of="$(disk_link ones)" bs=1M count=16 iflag=fullblock conv=fsync status=none
    disk_fill "$(disk_link full)"
    pages "$(disk_link middle)" 7
    agent_start
    wait_state zeros Available
    wait_state ones Available
    wait_state full Held NotZero
    wait_state middle Held NotZero
    equal "$(pv_count)" 2
}

@test "the sample of a 15 TiB disk reads a few MiB, and finds data near its start" {
    config_class "volumeMode: Block"
    mkdir "$WORK/large" && mount -t tmpfs none "$WORK/large"
    truncate -s 15T "$WORK/large/blank" "$WORK/large/used"
    blank=$(disk_attach "$WORK/large/blank") used=$(disk_attach "$WORK/large/used")
    pages "$used" 4096
    ln -s "$blank" "$DISKS/blank" && ln -s "$used" "$DISKS/used"
    agent_start
    wait_state blank Available
    wait_state used Held NotZero
    read -ra counts <"/sys/block/${blank#/dev/}/stat"
    ((counts[2] < 64 * 2048))
}

@test "a Partition class writes no table over raw data" {
    object_create "$CLASSES" "$CLASS-pool" "{metadata: {name: $CLASS-pool}, provisioner: localvol.io, volumeBindingMode: WaitForFirstConsumer}"
    CLASS=$CLASS-pool selected_block
    sed -i 's/volumeMode: Block/provisioning: Partition/' "$CONFIG"
    pages "$disk" 3
    sum=$(disk_sum "$disk")
    agent_start
    wait_status 'any(.volumes[]; .reason == "NotZero")'
    disk_intact
}

@test "a claimed disk in another machine gets no second PV, and is not taken for noise" {
    tenant_block
    agent_stop
    export AGENT=b NODE=$NODE-b
    node_create
    agent_start
    wait_state a Held NotZero
    config_class "volumeMode: Block" "onExistingData: Wipe"
    wait_state a Skipped UsedElsewhere
    equal "$(pv_count)" 0
    disk_intact
}

@test "onExistingData: Wipe erases noise, but nothing with a signature, files or a record" {
    config_class "onExistingData: Wipe"
    noise=$(disk_link noise) formatted=$(disk_link formatted)
    disk_fill "$noise"
    mkfs.ext4 -q "$formatted"
    disk_mount tree
    echo data >"$DISKS/tree/file"
    "$LOCALVOL" scan --config "$CONFIG" --state-dir "$WORK/none" --json | jq -e "$(volume_filter noise) | .state == \"Wiping\""
    disk_has "$noise"

    agent_start
    wait_state noise Available
    disk_is_zero "$noise"
    wait_state formatted Held HasSignature
    wait_state tree Held HasFiles

    pv=$(pv_name noise)
    disk_fill "$noise"
    wait_withdrawn NotZero
    disk_has "$noise"
}

@test "a used disk that returns after forget is held, wherever its data lies" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    image=$(disk_image "$disk")
    tenant_arrives
    disk_poke "$disk"
    disk_detach "$disk"
    rm "$DISKS/a"
    claim_delete
    wait_state a Missing
    agent_command forget "$pv"
    wait_status '.volumes == []'
    agent_restart
    wait_ready

    disk=$(disk_attach "$image")
    link_set a "$disk"
    wait_withdrawn NotZero
    agent_command release "$pv" --wipe
    wait_zeroed
    agent_restart
    wait_ready
    not grep forgotten "$(agent_state_dir)/ledger"
}

@test "retained data whose line in the ledger is damaged stays held" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    tenant_arrives
    disk_poke "$disk"
    policy_set Retain
    claim_delete
    pv_remove "$pv"
    wait_withdrawn NotZero
    agent_restart # which leaves one line for each record
    wait_withdrawn NotZero
    agent_stop
    sed -i '2s/suspect/suspekt/' "$(agent_state_dir)/ledger"
    agent_start
    wait_log damaged
    wait_withdrawn NotZero
}

@test "with the ledger lost and a pool's table erased, nothing is made over a Bound volume" {
    CLASS=$CLASS-pool
    class_create_dynamic "$CLASS"
    selected_block
    sed -i 's/volumeMode: Block/provisioning: Partition/' "$CONFIG"
    controller_start
    agent_start
    claim_create data Block 4Mi
    claim_select data
    pv=$(claim_volume data)
    agent_stop
    rm -r "$(agent_state_dir)"
    partx -d "$disk"
    dd if=/dev/zero of="$disk" bs=1M count=16 conv=fsync status=none

    agent_start
    wait_status 'any(.volumes[]; (.name | startswith("pool-")) and .reason == "Overlap")'
    disk_is_zero "$disk"
}

@test "an unclaimed PV of upstream's is withdrawn from what a quick reset left, unless its class resets so too" {
    disk=$(disk_link a) pv=$(pv_name a)
    pages "$disk" 4
    disk_link clean
    pv_create_upstream a Block
    pv_create_upstream clean Block
    uid=$(pv_uid "$pv") clean_uid=$(pv_uid "$(pv_name clean)")

    config_class "volumeMode: Block" "blockCleanerCommand: [/scripts/quick_reset.sh]"
    agent_start
    wait_for ledger_says .fingerprint
    wait_state a Available
    equal "$(pv_uid "$pv")" "$uid"
    agent_stop
    rm -r "$(agent_state_dir)"

    config_class "volumeMode: Block"
    agent_start
    wait_withdrawn NotZero
    wait_state clean Available
    equal "$(pv_uid "$(pv_name clean)")" "$clean_uid"
}
