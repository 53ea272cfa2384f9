#!/usr/bin/env bats
# What a release showed and stored, against what this build does. To add a release's fixtures, run this file with
# LOCALVOL set to that release and RECORD to a new directory below tests/fixtures/released.

load ../lib/e2e
load ../lib/dynamic
load ../lib/released

export BATS_NO_PARALLELIZE_WITHIN_FILE=true
RELEASES=("$ROOT"/tests/fixtures/released/*/)

setup() { released_setup; }

# Each field with its type, and with its value where that is one of a fixed set.
json_names() {
    jq -r 'paths(scalars != null) as $path | getpath($path) as $value | [($path[] | strings), ($value | type),
        if $path[-1] | IN("state", "volumeMode", "kind", "apiVersion") then $value else empty end] | join(" ")' "$1"
}

# Each metric with its type, and with the names of its labels.
metric_names() { sed -E '/^# HELP/d; /^#/!s/ [^ ]*$//; s/="[^"]*"//g' "$1"; }

# keeps READER FILE: all that the reader finds in a release's file is in this build's too.
keeps() {
    local release old
    for release in "${RELEASES[@]}"; do
        old=$("$1" "$release/$2" | sort -u)
        [[ -n $old ]] || fail "nothing is in $release/$2" || return
        equal "$2 lacks: $(comm -23 - <("$1" "$now/$2" | sort -u) <<<"$old")" "$2 lacks: " || return
    done
}

@test "every released flag, metric, JSON field, label and annotation is still there" {
    now=${RECORD:-$WORK/now}
    released_record "$now"
    [[ -z ${RECORD:-} ]] || RELEASES=("$RECORD")

    keeps cat flags
    keeps metric_names metrics
    for file in status scan config pvs capacities node; do keeps json_names "$file.json"; done
}

@test "a release's pools open with their volumes and data" {
    for release in "${RELEASES[@]}"; do
        image=$(image_create 8M)
        gunzip <"$release/gpt.img.gz" >"$image"
        ln -s "$(disk_attach "$image")" "$DISKS/gpt"
        disk_mount directory 32M
        tar -C "$DISKS/directory" -xzf "$release/directory.tar.gz"
        released_config
        agent_start

        # They were made under a Node with another UID.
        wait_status '[.volumes[] | select(.reason == "ForeignPool")] | length == 2'
        for pool in $(agent_status | jq -r '.volumes[].name'); do agent_command release "$pool" --keep-data; done
        for class in gpt directory; do
            pv=$(jq -r ".items[] | select(.spec.storageClassName == \"$class\") | .metadata.name" "$release/pvs.json")
            wait_state "$pv" Held
            agent_command release "$pv" --keep-data
            wait_pv "$pv"
            equal "$(pv_get "$pv" .spec.capacity.storage)" 2Mi
            if [[ $class == gpt ]]; then disk_has "$(pv_path "$pv")" partition-data; else equal "$(<"$(pv_path "$pv")/file")" directory-data; fi
        done

        agent_stop
        umount "$DISKS/directory"
        rm -r "$DISKS/gpt" "$DISKS/directory" "$(agent_state_dir)"
    done
}
