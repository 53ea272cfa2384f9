#!/usr/bin/env bats
# Hazards of Nodes, classes and names.
# shellcheck disable=SC2034,SC2153,SC2154 # $disk, $pv and $sum are shared with hazards.bash

load ../lib/hazards

@test "released while the Node does not exist: the wipe waits until it registers again" {
    tenant_block
    api DELETE "$NODES/$NODE"
    wait_status '.problems + .warnings | any(test("Node"))'
    claim_delete
    wait_state a Waiting NodeMissing
    still_released
    disk_intact

    node_create
    wait_zeroed
}

@test "the Node registers again while the agent is down: volumes recycle" {
    tenant_block
    agent_stop
    api DELETE "$NODES/$NODE"
    node_create
    claim_delete
    wait_pv "$pv" Released
    agent_start
    wait_zeroed
    contains "$(pv_get "$pv" '.metadata.annotations["pv.kubernetes.io/provisioned-by"]')" "$(node_get .metadata.uid)"
}

@test "nodes n1 and n10: no agent touches the other's volumes" {
    n1=$ID-n1 n10=$ID-n10
    node_create "$n1"
    node_create "$n10"
    # As on real nodes, the PVs of both have the same path. They are upstream's, which carry no label.
    mkdir "$WORK/n10"
    config_class "volumeMode: Block" -- "useNodeNameOnly: true"
    CONFIG=$WORK/n10.yaml config_class "volumeMode: Block" "mountDir: $WORK/n10" -- "useNodeNameOnly: true"
    disk=$(disk_link a)
    other=$(DISKS=$WORK/n10 disk_link a)
    for NODE in "$n10" "$n1"; do
        pv=$(pv_name a)
        pv_create_local "$pv" "$DISKS/a" Block Delete "annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-$NODE}"
        claim_bind "$pv" "$NODE"
    done
    disk_fill "$disk"
    disk_fill "$other"
    sum=$(disk_sum "$disk")
    other_pv=$(NODE=$n10 pv_name a)
    other_uid=$(pv_uid "$other_pv")

    agent_start
    wait_state a Claimed
    equal "$(pv_get "$other_pv" .metadata.labels)" null
    AGENT=n10 NODE=$n10 CONFIG=$WORK/n10.yaml agent_start
    AGENT=n10 wait_state a Claimed
    claim_delete "$n10"
    wait_new_pv "$other_pv" "$other_uid"
    disk_is_zero "$other"
    disk_intact

    claim_bind "$other_pv" second
    disk_fill "$other"
    PV_UID=$(pv_uid "$pv")
    claim_delete "$n1"
    wait_zeroed
    equal "$(disk_sum "$other")" "$sum"
}

@test "two 200-character node names that differ only at the end: volumes recycle, and stay apart" {
    stem=$ID.$(printf 'a123456789.%.0s' {1..17})xx
    NODE=${stem}1
    equal "${#NODE}" 200
    node_create "$NODE" "$ID-1"
    node_create "${stem}2" "$ID-2"
    tenant_block
    echo "$PVS/$pv" >>"$WORK/objects"

    mkdir "$WORK/second"
    CONFIG=$WORK/second.yaml config_class "volumeMode: Block" "mountDir: $WORK/second"
    other=$(DISKS=$WORK/second disk_link a)
    other_pv=$(NODE=${stem}2 pv_name a)
    echo "$PVS/$other_pv" >>"$WORK/objects"
    AGENT=second NODE=${stem}2 CONFIG=$WORK/second.yaml agent_start
    claim_bind "$other_pv" other
    disk_fill "$other"
    label='.metadata.labels["localvol.io/node"]'
    not equal "$(pv_get "$pv" "$label")" "$(pv_get "$other_pv" "$label")"

    PV_UID=$(pv_uid "$pv")
    claim_delete
    wait_zeroed
    equal "$(disk_sum "$other")" "$sum"
}

@test "the PV's name is taken by another node's PV: it gets a longer one, and keeps it" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    short=$(pv_name a)
    NODE=$ID-other pv_create_local "$short" "$DISKS/a" Block Delete "labels: {localvol.io/node: $ID-other}"
    wait_pv "$short"
    theirs=$(pv_get "$short" .metadata.resourceVersion)
    agent_start
    pv=$(wait_json '.items[0].metadata.name' pv_list)
    [[ $pv == "$short"-?* ]]
    claim_bind "$pv"
    disk_fill "$disk"
    agent_restart
    claim_delete
    wait_zeroed
    equal "$(pv_get "$short" .metadata.resourceVersion)" "$theirs"

    # It stays even when the short name comes free.
    pv_remove "$short"
    agent_restart
    claim_bind "$pv"
    claim_delete
    wait_zeroed
    equal "$(pv_count)" 1
}

@test "two classes on one directory: one PV" {
    class_create "$CLASS-b"
    config_write <<<"storageClassMap: {$CLASS: {hostDir: $DISKS}, $CLASS-b: {hostDir: $DISKS}}"
    disk_link a
    disk_mount b
    for _ in first second; do
        agent_start
        wait_status '[.volumes[] | "\(.state) \(.reason)"] | sort ==
            ["Available null", "Available null", "Skipped SameStorage", "Skipped SameStorage"]'
        equal "$(pv_list | jq -c '[.items[].spec.local.path] | sort')" "[\"$DISKS/a\",\"$DISKS/b\"]"
        agent_stop
    done
}

@test "a renamed class: one PV for each disk, and the claimed one moves over after its wipe" {
    disk_link free
    tenant_block
    old_free=$(pv_name free)
    wait_pv "$old_free"
    CLASS=$CLASS-new
    class_create
    config_class "volumeMode: Block"
    wait_pv "$(pv_name free)"
    pv_absent "$old_free"
    equal "$(pv_count)" 2
    disk_intact

    claim_delete
    wait_pv "$(pv_name a)"
    pv_absent "$pv"
    disk_is_zero "$disk"
}

@test "released when it is no longer configured: the wipe waits for the class, or for release --wipe" {
    other=$(disk_link b)
    tenant_block
    uid=$PV_UID
    claim_bind "$(pv_name b)" b
    disk_fill "$other"
    config_class "volumeMode: Block" "namePattern: 'round-*'"
    agent_round
    claim_delete
    claim_delete b
    wait_state a Waiting NotConfigured
    wait_state b Waiting NotConfigured
    equal "$(disk_sum "$other")" "$sum"

    agent_command release "$(pv_name b)" --wipe
    wait_for pv_absent "$(pv_name b)"
    disk_is_zero "$other"
    disk_intact

    config_class "volumeMode: Block"
    PV_UID=$uid wait_zeroed
}

@test "released while the storage is behind another PV too: the wipe waits until that one is gone" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    ln -s "$disk" "$DISKS/b"
    pv=$(pv_name a)
    # Upstream makes a PV for each link.
    for name in b a; do
        pv_create_upstream "$name" Block
        claim_bind "$(pv_name "$name")" "$name"
    done
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    agent_start
    wait_state a Claimed
    claim_delete a
    wait_state a Waiting Overlap
    contains "$(volume_get a .message)" "$(pv_name b)"
    still_released
    disk_intact

    # Once both are released, nobody has a claim to the data.
    claim_delete b
    wait_state b Waiting Overlap
    pv_delete "$(pv_name b)"
    wait_status '[.volumes[].state] | sort == ["Available", "Skipped"]'
    equal "$(pv_count)" 1
    disk_is_zero "$disk"
}

@test "the other PV on the same storage was retained, and is deleted: no wipe until release --wipe" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    ln -s "$disk" "$DISKS/b"
    pv=$(pv_name a)
    pv_create_upstream b Block Retain
    pv_create_upstream a Block
    claim_bind "$(pv_name b)" b
    claim_bind "$pv"
    disk_fill "$disk"
    sum=$(disk_sum "$disk")
    agent_start
    wait_state a Claimed
    claim_delete
    claim_delete b
    wait_state a Waiting Overlap
    wait_state b Retained
    pv_delete "$(pv_name b)"
    wait_state a Held
    contains "$(volume_get a .message)" "another PV"
    disk_intact

    agent_command release "$pv" --wipe
    wait_zeroed
}
