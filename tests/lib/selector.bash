# shellcheck shell=bash
# For tests of device selectors, whose volumes are known by their devices.

# config_selector "DEVICE, ..." [MORE SELECTOR [MORE CLASS]]: a Block class on exactly these devices.
config_selector() {
    config_write <<END
storageClassMap:
  $CLASS: {
    deviceSelector: {paths: [${1:?}], deviceTypes: [loop, part], settleTime: ${SETTLE:-0s}, ${2:-}},
    volumeMode: Block, ${3:-}}
END
}

# wait_disk DEVICE STATE [REASON]
wait_disk() {
    wait_status "any(.volumes[]; (.device // .path) == \"$1\" and .state == \"$2\" and .reason == ${3:+\"$3\" // }null)"
}

# disk_get DEVICE FILTER
disk_get() { agent_status | jq -cr ".volumes[] | select(.device == \"$1\") | $2"; }

# disk_partition DEVICE TYPE: one partition in a new GPT.
disk_partition() {
    disk_is_ours "$1" && sfdisk -q --no-reread --no-tell-kernel "$1" <<<$'label: gpt\n'"size=8M, type=$2" && partx -u "$1"
}
