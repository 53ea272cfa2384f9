# shellcheck shell=bash
# A node with every sort of volume, and a recording of all that users see of it or have stored on it.

# The pools' marks are made from these names.
released_setup() {
    work_begin released
    # shellcheck disable=SC2034 # the harness reads it
    printf -v NAMESPACE t%08x "$SRANDOM"
    namespace_create && node_create && class_create && class_create_dynamic gpt && class_create_dynamic directory
}

released_config() {
    config_write <<END
storageClassMap:
  $CLASS: {hostDir: $DISKS/static, volumeMode: Block}
  directory: {provisioning: Directory, hostDir: $DISKS/directory, quota: false}
  gpt:
    provisioning: Partition
    deviceSelector: {paths: ['$(readlink "$DISKS/gpt")'], deviceTypes: [loop], settleTime: 0s}
END
}

static_disk() { DISKS=$DISKS/static disk_link "$1" 8M; }

# claim_and_lose ENTRY: its PV vanishes under Retain, which leaves its data held.
claim_and_lose() {
    local pv
    pv=$(pv_name "$1")
    claim_bind "$pv" "$1"
    wait_state "$pv" Claimed
    disk_fill "$DISKS/static/$1"
    pv_patch "$pv" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'
    claim_delete "$1"
    wait_state "$pv" Retained
    pv_delete "$pv"
    wait_state "$pv" Held
}

# Takes records through each of the ledger's states.
released_static_volumes() {
    local pv
    pv=$(pv_name recycled)
    claim_bind "$pv" recycled
    wait_state "$pv" Claimed
    claim_delete recycled
    wait_new_pv "$pv" "$PV_UID"
    claim_bind "$pv" recycled
    wait_state "$pv" Claimed

    claim_and_lose held
    claim_and_lose kept
    agent_command release "$(pv_name kept)" --keep-data
    wait_state kept Available
    claim_and_lose ordered
    agent_command release "$(pv_name ordered)" --wipe
    wait_state ordered Available
    agent_command cordon "$(pv_name ordered)"
    wait_state ordered Cordoned

    pv=$(pv_name replaced)
    claim_bind "$pv" replaced
    wait_state "$pv" Claimed
    ln -sfn "$(disk_create 8M)" "$DISKS/static/replaced"
    wait_state "$pv" Missing
    claim_delete replaced
    wait_new_pv "$pv" "$PV_UID"
}

released_pool_volumes() {
    local pv
    pv=$(CLASS=gpt provision partition Block 2Mi)
    wait_state "$pv" Claimed
    echo partition-data | dd of="$(pv_path "$pv")" conv=fsync status=none
    pv=$(CLASS=directory provision directory Filesystem 2Mi)
    wait_state "$pv" Claimed
    echo directory-data >"$(pv_path "$pv")/file"
}

# released_record DIRECTORY
released_record() {
    local entry command
    mkdir -p "$1" "$DISKS/static"
    for entry in recycled held kept ordered replaced foreign; do static_disk "$entry"; done
    pool_disk gpt 8M
    disk_mount directory 32M
    pv_create_local "$ID-foreign" "$DISKS/static/foreign" Block Retain
    released_config
    agent_start
    released_static_volumes
    released_pool_volumes

    wait_inventory '[.volumes[] | select(.state == "Claimed")] | length == 3'
    agent_signal HUP # usage alone is written only after a rescan
    wait_inventory 'any(.classes[]; .usage)'
    wait_json '.items | length == 3' capacity_list >/dev/null
    agent_status >"$1/status.json"
    agent_http /metrics >"$1/metrics"
    pv_list | jq 'del(.items[].metadata.managedFields)' >"$1/pvs.json"
    capacity_list | jq 'del(.items[].metadata.managedFields)' >"$1/capacities.json"
    api GET "$INVENTORIES/$NODE" | jq 'del(.metadata.managedFields)' >"$1/node.json"
    agent_stop

    "$LOCALVOL" check-config --config "$CONFIG" >"$1/config.json"
    agent_command scan --json --config "$CONFIG" --node-name "$NODE" | jq '.volumes |= map(select(.class))' >"$1/scan.json"
    for command in '' run controller scan status release cordon uncordon retire forget check-config manifests; do
        "$LOCALVOL" $command --help | sed -n "s/^  \(-[-a-z]*\).*/${command:-localvol} \1/p"
    done >"$1/flags"
    cp "$(agent_state_dir)/ledger" "$1/ledger"
    disk_read "$DISKS/gpt" | gzip -9n >"$1/gpt.img.gz"
    tar -C "$DISKS/directory" --exclude lost+found --numeric-owner -czf "$1/directory.tar.gz" .
}
