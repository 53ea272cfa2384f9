#!/usr/bin/env bats
# The operator's commands against a running agent, and three big days.

load ../lib/e2e
load ../lib/selector

# refused TEXT COMMAND...: the order exits 1 and says why.
refused() {
    local said code=0
    said=$(agent_command "${@:2}" 2>&1) || code=$?
    equal "$code" 1 && contains "$said" "$1"
}

# on_terminal COMMAND...: standard input is what the operator types.
on_terminal() {
    TERM=xterm NO_COLOR='' script -qec "$(printf '%q ' "$LOCALVOL" "$@" --state-dir "$(agent_state_dir)")" /dev/null
}

# disk_with_data ENTRY: prints the device.
disk_with_data() {
    local disk
    disk=$(disk_create) && disk_fill "$disk" && mkfs.ext4 -qF -E nodiscard "$disk" && ln -s "$disk" "$DISKS/$1" && echo "$disk"
}

retain() { pv_patch "$1" '{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}'; }

# pv_vanish PV: as when etcd is lost. One that is not bound may go by itself at any moment.
pv_vanish() { pv_delete "$1" && { pv_patch "$1" '{"metadata": {"finalizers": null}}' || pv_absent "$1"; }; }

has_metric() { agent_http /metrics | grep -E "^localvol_volume_state\{volume=\"$1\".*state=\"$2\",reason=\"$3\"\} 1"; }

@test "status shows a wipe's rate and time left, and --watch follows it" {
    config_class "volumeMode: Block" "wipe: Shred" "shredPasses: 1" "wipeRateLimit: 2Mi"
    disk=$(disk_link a 1G)
    agent_start
    pv=$(pv_name a)
    claim_bind "$pv"
    process_start "$WORK/watch" "$LOCALVOL" status --watch --json --state-dir "$(agent_state_dir)"
    wait_for grep -q '"Claimed"' "$WORK/watch.log"
    claim_delete

    wait_status '.volumes[0].wipe | .secondsLeft > 0 and .bytesPerSecond > 0 and .elapsedSeconds >= 2'
    equal "$(volume_get a '.wipe | .doneBytes <= (.elapsedSeconds + 8) * 2097152')" true
    agent_command status | grep -E "^$pv +$CLASS +Wiping .* $disk .* Shred [0-9]+% of .*/s, .* left$"
    wait_for grep -q '"Wiping"' "$WORK/watch.log"
    refused "no data left to keep" release a --keep-data

    not contains "$(agent_command status)" $'\e'
    contains "$(on_terminal status <<<'')" $'\e['
    equal "$(stat -c '%U %a' "$(agent_state_dir)/control.sock")" "root 600"
}

@test "held, missing and waiting volumes show as Events and in the state metric" {
    config_class "volumeMode: Block"
    disk_with_data held
    missing=$(disk_link missing) waiting=$(disk_link waiting)
    agent_start
    claim_bind "$(pv_name missing)" "lost-$ID"
    claim_bind "$(pv_name waiting)"
    disk_detach "$missing"
    disk_attach "$waiting"
    claim_delete

    wait_event "$NODE" '.reason == "HasSignature" and .type == "Warning"'
    wait_event "$(pv_name missing)" '.reason == "StorageMissing"'
    wait_event "lost-$ID" '.reason == "StorageMissing"'
    wait_event "$(pv_name waiting)" '.reason == "LoopOnTop"'
    has_metric "$(pv_name held)" Held HasSignature
    has_metric "$(pv_name missing)" Missing StorageMissing
    wait_for has_metric "$(pv_name waiting)" Waiting LoopOnTop
}

@test "release settles the volume that it names, and no other; Format falls back to zeros" {
    config_class "volumeMode: Block" "wipe: Format"
    wiped=$(disk_with_data wiped) kept=$(disk_with_data kept) other=$(disk_with_data other)
    sums=$(disk_sum "$kept" && disk_sum "$other")
    agent_start
    wait_status '[.volumes[].state] == ["Held", "Held", "Held"]'

    contains "$(not "$LOCALVOL" release other --wipe --state-dir "$(agent_state_dir)" <<<y 2>&1)" "add --yes"
    contains "$(on_terminal release other --wipe <<<n || true)" "nothing was changed"
    contains "$(on_terminal release wiped --wipe <<<y)" "will be wiped"
    agent_command release "$kept" --keep-data
    wait_pv "$(pv_name wiped)"
    wait_pv "$(pv_name kept)"
    disk_is_zero "$wiped"

    wait_state kept Available
    refused "is on offer" release kept --wipe
    claim_bind "$(pv_name kept)"
    wait_state kept Claimed
    refused "delete its claim first" release kept --wipe
    refused "no volume matches" release nothing --wipe
    refused "still there" forget other
    wait_state other Held
    equal "$(disk_sum "$kept" && disk_sum "$other")" "$sums"
}

@test "release settles a Retained volume: for another claim, or by a wipe" {
    config_class "volumeMode: Block"
    disk=$(disk_link a) pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    retain "$pv"
    disk_fill "$disk"
    claim_delete
    wait_state a Retained

    agent_command release a --keep-data --claim "$NAMESPACE/heir"
    wait_new_pv "$pv" "$PV_UID"
    equal "$(pv_get "$pv" '.spec | [.claimRef.name, .persistentVolumeReclaimPolicy]')" '["heir","Retain"]'
    claim_bind "$pv" heir
    claim_delete heir
    wait_state a Retained
    disk_has "$disk"

    agent_command release a --wipe
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}

@test "a selector's refused disk is wiped only by name, after showing what is on it" {
    named=$(disk_create) other=$(disk_create) mounted=$(disk_create)
    for disk in "$named" "$other" "$mounted"; do mkfs.ext4 -q "$disk"; done
    mkdir "$WORK/mnt"
    mount "$mounted" "$WORK/mnt"
    sum=$(disk_sum "$other")
    config_selector "$named, $other, $mounted" "" "onExistingData: Offer"
    agent_start
    wait_disk "$named" Skipped HasSignature
    wait_disk "$other" Skipped HasSignature
    wait_disk "$mounted" Skipped Mounted

    refused "$WORK/mnt" release "$mounted" --wipe
    contains "$(agent_command release "$named" --wipe)" ext4
    wait_disk "$named" Available
    disk_is_zero "$named"

    # None of these may make the disk ours by the way.
    for order in cordon uncordon retire; do refused "is not a volume" "$order" "$other"; done
    not agent_command retire --all --wipe
    umount "$WORK/mnt"
    wait_disk "$mounted" Skipped HasSignature
    wait_disk "$other" Skipped HasSignature
    equal "$(disk_sum "$other")" "$sum"
}

@test "cordons outlast restarts, and a claim keeps its volume" {
    config_class "volumeMode: Block"
    disk_link a
    disk=$(disk_link b)
    agent_start
    wait_state a Available
    claim_bind "$(pv_name b)"
    disk_fill "$disk"
    wait_state b Claimed
    agent_command cordon a
    agent_command cordon b
    agent_kill
    agent_start
    wait_state a Cordoned
    wait_state b Claimed
    claim_delete
    wait_state b Cordoned
    disk_is_zero "$disk"
    equal "$(pv_count)" 0

    agent_command cordon --all
    agent_restart
    disk_link c
    wait_state c Cordoned
    refused "uncordon --all" uncordon a
    agent_command uncordon --all
    wait_status '[.volumes[].state] == ["Available", "Available", "Available"]'
}

@test "retire --wipe does not lie in wait for a claimed or a missing volume" {
    config_class "volumeMode: Block"
    claimed=$(disk_link claimed) missing=$(disk_link missing)
    image=$(disk_image "$missing")
    agent_start
    for name in claimed missing; do
        claim_bind "$(pv_name $name)" $name
        retain "$(pv_name $name)"
        disk_fill "$DISKS/$name"
    done
    disk_detach "$missing"
    wait_state missing Missing
    wait_state claimed Claimed
    refused "No wipe is ordered" retire claimed --wipe
    refused "No wipe is ordered" retire --all --wipe

    pv_vanish "$(pv_name claimed)"
    pv_vanish "$(pv_name missing)"
    wait_state missing Retired HoldsData
    disk_attach_as "$missing" "$image"
    wait_disk "$missing" Retired HoldsData
    wait_disk "$claimed" Retired HoldsData
    disk_has "$claimed"
    disk_has "$missing"
}

@test "a wipe that has to wait ends with uncordon, or lapses if the disk is in use or pulled" {
    config_class "volumeMode: Block"
    a=$(disk_link a) b=$(disk_link b)
    image=$(disk_image "$b")
    agent_start
    for name in a b; do
        claim_bind "$(pv_name $name)" $name
        retain "$(pv_name $name)"
        disk_fill "$DISKS/$name"
        claim_delete $name
    done
    wait_state a Retained
    wait_state b Retained
    pin=$(disk_attach "$a")
    agent_command retire a --wipe --no-wait
    wait_state a Waiting LoopOnTop
    agent_command uncordon a
    disk_detach "$pin"
    wait_state a Retained
    disk_has "$a"

    pv_delete "$(pv_name b)"
    wait_state b Held
    pin=$(disk_attach "$b")
    agent_command release b --wipe || true # the agent may know of the use already
    wait_state b Waiting LoopOnTop
    wait_for refused "is in use" release b --wipe
    disk_detach "$pin"
    wait_state b Held
    disk_has "$b"

    # A cleaner that fails keeps the order open.
    config_class "volumeMode: Block" "blockCleanerCommand: [/bin/false]"
    agent_restart
    wait_state b Held
    agent_command release b --wipe
    wait_state b Waiting WipeFailed
    disk_detach "$b"
    wait_state "$(pv_name b)" Missing
    config_class "volumeMode: Block"
    agent_restart
    disk_attach_as "$b" "$image"
    wait_state b Held
    disk_has "$b"
}

@test "a yes to retire --all --wipe does not cover a disk that came while the question was open" {
    config_class "volumeMode: Block"
    disk_with_data early
    agent_start
    wait_state early Held
    answer_late() {
        wait_for grep -qF '[y/N]' "$WORK/screen" && disk_with_data late >/dev/null && wait_state late Held && echo y
    }
    answer_late | on_terminal retire --all --wipe >"$WORK/screen" || true
    contains "$(<"$WORK/screen")" "$DISKS/late has come or changed"
    wait_status '[.volumes[] | .state, .cordoned] == ["Held", false, "Held", false]'
    disk_has "$DISKS/late"
}

@test "big day: a failed disk is replaced" {
    sick=$(disk_create) dead=$(disk_create)
    config_selector "$sick, $dead"
    agent_start
    wait_disk "$sick" Available
    wait_disk "$dead" Available
    sick_pv=$(disk_get "$sick" .name) dead_pv=$(disk_get "$dead" .name)
    claim_bind "$sick_pv" one
    claim_bind "$dead_pv" two
    disk_fill "$sick"
    wait_disk "$sick" Claimed

    refused "claim $NAMESPACE/one" retire "$sick"
    claim_delete one
    wait_disk "$sick" Retired
    contains "$(agent_command retire "$sick")" "safe to pull: device $sick"
    disk_is_zero "$sick"
    disk_replace "$sick" "$(image_create)"
    wait_disk "$sick" Available
    agent_command forget "$sick_pv"

    disk_detach "$dead"
    wait_state "$dead_pv" Missing
    contains "$(agent_command forget "$dead_pv")" "once its claim $NAMESPACE/two is deleted"
    claim_delete two
    wait_for pv_absent "$dead_pv"
    disk_attach_as "$dead" "$(image_create)"
    wait_status '[.volumes[].state] == ["Available", "Available"]'
    equal "$(pv_count)" 2
}

@test "big day: a node is retired" {
    config_class
    disk_mount tree
    used=$(disk_link used) held=$(disk_with_data held) idle=$(disk_link idle)
    disk_poke "$idle"
    agent_start
    claim_bind "$(pv_name tree)" one
    claim_bind "$(pv_name used)" two
    retain "$(pv_name tree)"
    touch "$DISKS/tree/file"
    disk_fill "$used"
    wait_state idle Available

    agent_command cordon --all
    claim_delete one
    claim_delete two
    wait_state tree Retained
    wait_state used Cordoned
    wait_state idle Cordoned
    wait_state held Held
    said=$(agent_command retire --all --wipe)
    equal "$(grep -c 'safe to pull' <<<"$said")" 4
    for disk in "$used" "$held" "$idle"; do disk_is_zero "$disk"; done
    tree_is_empty "$DISKS/tree"
    equal "$(pv_count)" 0

    # The order is spent.
    late=$(disk_with_data late)
    mkfs.ext4 -q "$used"
    agent_restart
    wait_state late Retired HoldsData
    wait_state used Retired HoldsData
    disk_has "$late"
}

# Three claims have a disk each. Then the cluster is lost, and the Node registers anew.
lose_cluster() {
    config_class "volumeMode: Block"
    for name in a b c; do disk_link $name; done
    agent_start
    for name in a b c; do
        claim_bind "$(pv_name $name)" data-$name
        disk_fill "$DISKS/$name" "secret-of-$name"
    done
    wait_status '[.volumes[].state] == ["Claimed", "Claimed", "Claimed"]'
    saved=$(agent_status)
    agent_stop
    for name in a b c; do
        claim_delete data-$name
        pv_vanish "$(pv_name $name)"
    done
    api DELETE "$NODES/$NODE" >/dev/null
    node_create
}

each_claim_gets_its_data() {
    wait_status '[.volumes[].hasPV] == [true, true, true]'
    for name in c a b; do
        claim_create data-$name Block
        disk_has "$(pv_get "$(claim_volume data-$name)" .spec.local.path)" "secret-of-$name"
    done
}

@test "big day: the cluster is rebuilt" {
    lose_cluster
    agent_start
    wait_status '[.volumes[].state] == ["Held", "Held", "Held"]'
    agent_status | jq -r '.volumes[] | select(.state == "Held" and .claim) | "\(.name) \(.claim)"' |
        while read -r volume claim; do agent_command release "$volume" --keep-data --claim "$claim"; done
    each_claim_gets_its_data
}

@test "big day: the cluster is rebuilt, and the state directory is lost too" {
    lose_cluster
    rm -r "$(agent_state_dir)"
    api DELETE "$CLASSES/$CLASS" >/dev/null
    agent_start
    wait_status '[.volumes[].reason] == ["NotZero", "NotZero", "NotZero"]'
    jq -r '.volumes[] | "\(.claim) \(.identity)"' <<<"$saved" |
        while read -r claim identity; do agent_command release "$identity" --keep-data --claim "$claim"; done
    class_create
    each_claim_gets_its_data
}
