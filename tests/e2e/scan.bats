#!/usr/bin/env bats
# `localvol scan`, always with a configuration: without one it opens every disk of the machine.

load ../lib/e2e
load ../lib/selector

scan() { agent_command scan --config "$CONFIG" --node-name "$NODE" "$@"; }

# verdict DEVICE OR PATH: from $report.
verdict() { jq -r --arg key "$1" '.volumes[] | select(.device == $key or .path == $key) | "\(.state) \(.reason)"' <<<"$report"; }

footprint() { find "$WORK" /dev/localvol -printf '%p %s %T@\n' | sort; }

@test "scan gives every disk and entry a verdict, and writes nothing" {
    free=$(disk_create) signed=$(disk_create) stranger=$(disk_create) linked=$(disk_link linked)
    mkfs.ext4 -q "$signed"
    mkdir "$DISKS/plain" "$DISKS/full"
    mount -t tmpfs -o size=8M full "$DISKS/full"
    touch "$DISKS/full/file"
    config_write <<END
storageClassMap:
  entries: {hostDir: $DISKS}
  disks: {hostDir: $WORK/links, deviceSelector: {paths: [$free, $signed], deviceTypes: [loop], settleTime: 0s}}
END
    before=$(footprint)

    report=$(scan --json)
    equal "$(verdict "$free")" "Available null"
    equal "$(verdict "$linked")" "Available null"
    equal "$(verdict "$signed")" "Skipped HasSignature"
    equal "$(verdict "$stranger")" "Skipped NotSelected"
    equal "$(verdict "$DISKS/plain")" "Skipped NotAMountPoint"
    equal "$(verdict "$DISKS/full")" "Held HasFiles"

    table=$(scan)
    grep -E "$free +16 ?Mi.* disks +would offer" <<<"$table"
    grep -E "$signed .* would skip +HasSignature" <<<"$table"
    contains "$table" ext4
    contains "$table" "Remedy: mount a filesystem there"
    not contains "$table" $'\e'

    equal "$(footprint)" "$before"
    equal "$(pv_count)" 0
}

@test "scan beside an agent foretells its names, and does not call a claimed disk free" {
    disk=$(disk_create)
    config_selector "$disk"
    foretold=$(scan --json | jq -r ".volumes[] | select(.device == \"$disk\") | .name")
    agent_start
    claim_bind "$foretold"
    wait_disk "$disk" Claimed
    report=$(scan --json)
    equal "$(verdict "$disk")" "Claimed null"
}
