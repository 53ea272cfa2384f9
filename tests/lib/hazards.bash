# shellcheck shell=bash disable=SC2034
# What the hazards-*.bats files share. Most have one volume: the entry a, on the device $disk, with the PV $pv.

# shellcheck source=tests/lib/e2e.bash
source "${BASH_SOURCE[0]%/*}/e2e.bash"

# tenant_block [CLASS LINE...]: a Block volume of $SIZE, claimed and written all over. $sum is its checksum.
tenant_block() {
    config_class "volumeMode: Block" "$@"
    disk=$(disk_link a "${SIZE:-16M}")
    tenant_arrives
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
}

# tenant_tree [CLASS LINE...]: a mounted filesystem, claimed, with a file in it.
tenant_tree() {
    config_class "$@"
    disk=$(disk_mount a "${SIZE:-16M}")
    tenant_arrives
    echo tenant-secret >"$DISKS/a/file"
}

tenant_arrives() {
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    wait_state a Claimed
    wait_stamped
}

# A Block volume whose wipe has begun to write, and would outlast the test. wipe_at_full_speed lifts the limit.
wipe_under_way() {
    SIZE=64M tenant_block "wipeRateLimit: 256Ki"
    disk_without_discard "$disk"
    claim_delete
    wait_status 'any(.volumes[]; .state == "Wiping" and .wipe.doneBytes > 0)'
}

wipe_at_full_speed() { config_class "volumeMode: Block"; }

# These keep the disk's checksum, or the file, as the tenant left it.
disk_intact() { equal "$(disk_sum "$disk")" "$sum"; }
tree_intact() { equal "$(<"$DISKS/a/file")" tenant-secret; }

wait_recycled() { wait_new_pv "$pv" "$PV_UID"; }
wait_zeroed() { wait_recycled && disk_is_zero "$disk"; }
wait_emptied() { wait_recycled && tree_is_empty "$DISKS/a"; }

# still_released: the tenant's PV has been neither deleted nor replaced.
still_released() {
    equal "$(pv_get "$pv" '[.metadata.uid, .status.phase, .metadata.deletionTimestamp]')" "[\"$PV_UID\",\"Released\",null]"
}

pv_remove() { pv_delete "$1" && wait_for pv_absent "$1"; }

# link_set ENTRY TARGET: in one step, as udev does.
link_set() { ln -s "$2" "$WORK/link.new" && mv -T "$WORK/link.new" "$DISKS/$1"; }

# disk_partition DEVICE: one partition, DEVICEp1.
disk_partition() {
    disk_is_ours "$1" && printf 'label: gpt\n,\n' | sfdisk -q --no-reread --no-tell-kernel "$1" &&
        partx -u "$1" && wait_for test -b "${1}p1"
}

# log_count TEXT: how many lines of the agent's log have it.
log_count() { agent_log | grep -cF -- "$1" || true; }

# Has the agent look at everything again, and returns once it has offered a disk that came later.
agent_round() {
    local name=round-$SRANDOM
    agent_signal HUP && disk_link "$name" >/dev/null && wait_state "$name" Available
}

# cleaner_script: standard input is the body of the script $WORK/cleaner.
cleaner_script() { { echo '#!/bin/sh -e' && cat; } >"$WORK/cleaner" && chmod +x "$WORK/cleaner"; }

# disks_swap DEVICE DEVICE: each name now leads to the other's disk.
disks_swap() {
    local first second
    first=$(disk_image "$1") && second=$(disk_image "$2") && disk_detach "$1" &&
        disk_replace "$2" "$first" && disk_attach_as "$1" "$second"
}

# Until the agent has marked $pv with its claim, which it does a moment after the bind.
wait_stamped() { wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/claim-uid"] == .spec.claimRef.uid'; }

# Storage that is away counts as late for the machine's first 90 s.
wait_hold() { WAIT=150 wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/hold"]'; }

claim_ref_clear() { pv_patch "$pv" '{"spec": {"claimRef": null}}'; }
policy_set() { pv_patch "$pv" "{\"spec\": {\"persistentVolumeReclaimPolicy\": \"$1\"}}"; }
wait_policy() { wait_object "$PVS/$pv" ".spec.persistentVolumeReclaimPolicy == \"$1\""; }

# wait_withdrawn [REASON]: the volume has no PV any more, and is held.
wait_withdrawn() { wait_state "$pv" Held "${1:-}" && pv_absent "$pv"; }

# Until the ledger has the fingerprint by which a later write to $pv's storage is noticed.
wait_watched() { wait_for ledger_says '.fingerprint and .claimUID'; }
ledger_says() {
    cut -d' ' -f2- "$(agent_state_dir)/ledger" | jq -es "[.[].put[]? | select(.name == \"$pv\")] | last | $1" >/dev/null
}

# The one volume of a class that selects $disk, and so has a link of the agent's as its path.
selected_block() {
    disk=$(disk_create)
    printf '%s\n' "storageClassMap:" "  $CLASS:" "    volumeMode: Block" "${@/#/    }" \
        "    deviceSelector: {paths: [$disk], deviceTypes: [loop], settleTime: 0s}" | config_write
}
wait_selected() { pv=$(wait_json '.items[0].metadata.name' pv_list) && link=$(pv_get "$pv" .spec.local.path); }
