#!/usr/bin/env bats
# Encrypted static volumes.
# shellcheck disable=SC2016,SC2153 # scripts for the guest to expand, and variables of the harness

load lib/guest
load lib/crypt

@test "a tenant's data is never on the disk in plain, and a release leaves nothing that opens it" {
    guest_disk_plug a nvme '{"physical_block_size": 4096}'
    unit_select 'serials: [a]'
    unit_start
    pv=$(disk_pv a)
    not guest grep -q cryptsetup "/proc/$(unit_show MainPID)/maps"

    crypt_select a PerVolume
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/encryption"] == "PerVolume"'
    path=$(mapped_path "$pv") key=$(key_of "$pv") disk=$(guest_disk_link a)
    equal "$(pv_get "$pv" .spec.capacity.storage) $(guest blockdev --getsize64 "$path")" "31Mi $((31 << 20))"
    equal "$(guest stat --format %a "$KEYS" "$KEYS/$key.key" | xargs)" '700 600'
    is_blank "$path"
    not guest blkdiscard "$path"
    secret_write "$pv" first-secret
    not raw_has a first-secret

    # cryptsetup reads the same with the key file. The agent's memory can reach neither swap nor a core dump.
    guest_sh "blockdev --flushbufs $disk; head -c 1M $disk >/mnt/header; cp $KEYS/$key.key /mnt/stolen
        cryptsetup open --readonly --key-file /mnt/stolen \$(losetup --find --show --read-only $disk) check
        head -c 12 /dev/mapper/check | grep -q first-secret; cryptsetup close check; losetup --detach-all"
    guest_sh "grep -q '^VmLck:.*[1-9]' /proc/$(unit_show MainPID)/status"
    secret=$(guest_sh "dmsetup table --showkeys localvol-$key" | cut -d ' ' -f 5)
    not contains "$(unit_journal; pv_list; agent_status; guest cat /var/lib/localvol/ledger)" "${secret:0:16}"

    middle() { dd if="$(guest_disk_file a)" bs=1M skip=8 count=8 status=none | cksum; }
    guest_fill "$path" first-secret
    before=$(middle)
    claim_delete first-secret
    wait_new_key "$pv" "$key"
    equal "$(last_erasure '[.method, .sanitization, .result, .claim, .keyID] | join(" ")')" "CryptoErase Clear Succeeded $NAMESPACE/first-secret $key"
    equal "$(middle)" "$before"
    equal "$(key_files) $(mappings)" "$(key_of "$pv").key localvol-$(key_of "$pv")"
    guest test ! -e "$path"
    not guest cryptsetup open --test-passphrase --key-file "$KEYS/$(key_of "$pv").key" /mnt/header
    not guest cryptsetup open --test-passphrase --key-file /mnt/stolen "$disk"
    is_blank "$(mapped_path "$pv")"
    not guest grep -qaF first-secret "$(pv_path "$pv")"

    # Turning it off changes no claimed volume, and the next tenant gets zeros.
    secret_write "$pv" second-secret
    unit_select 'serials: [a]' 'allowDiscards: true' -- "keyDirectory: $KEYS"
    wait_for guest blkdiscard --force --offset 8M --length 1M "$(pv_path "$pv")"
    equal "$(guest_marker "$(pv_path "$pv")")" second-secret
    claim_delete second-secret
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero a
    equal "$(key_files)$(mappings)$(last_erasure .method)" Zero

    # Nor does turning it on, and what was written in plain gets its wipe.
    tenant_fill "$pv" plain-data
    crypt_select a Ephemeral
    guest systemctl restart localvol
    wait_state "$pv" Claimed
    equal "$(guest_marker "$(pv_path "$pv")")" plain-data
    claim_delete plain-data
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/encryption"] == "Ephemeral"'
    not raw_has a plain-data

    agent_command retire a --wipe --yes
    wait_state "$pv" Retired
    equal "$(mappings)$(last_erasure '.method + " " + .sanitization')" 'CryptoErase Purge'
    agent_command retire a --wipe --yes
    wait_for guest_disk_is_zero a
}

@test "after a reboot with no API server a volume opens, an ephemeral one is blank, and one without its key waits" {
    for name in kept brief lost spare idle; do guest_disk_plug "$name" scsi; done
    class_create "$CLASS-brief"
    guest_sh "mkdir -p /mnt/disks; ln -s $(guest_disk_link brief) /mnt/disks/brief; ln -s $(guest_disk_link idle) /mnt/disks/idle"
    crypt_select 'kept, lost, spare' PerVolume -- "  $CLASS-brief: {hostDir: /mnt/disks, volumeMode: Block, encryption: Ephemeral}"
    unit_start
    guest systemctl enable localvol
    kept=$(disk_pv kept) brief=$(disk_pv brief) lost=$(disk_pv lost) spare=$(disk_pv spare) idle=$(disk_pv idle)
    secret_write "$kept" kept-data
    secret_write "$lost" lost-data
    CLASS=$CLASS-brief secret_write "$brief" brief-data
    guest systemctl restart localvol
    wait_state "$brief" Claimed
    equal "$(guest_marker "$(mapped_path "$brief")")" brief-data
    equal "$(key_files | wc -w)" 3

    file=$KEYS/$(key_of "$lost").key sum=$(guest_disk_sum lost)
    guest_sh "mv $file /mnt/key; systemctl restart localvol; systemctl disable api-server.socket; sync"
    wait_status 'any(.warnings[]; contains("cannot be opened after a reboot"))'
    # As a claim that no agent saw would, where no sample looks.
    spare_key=$(key_of "$spare") idle_key=$(key_of "$idle")
    guest_sh "systemctl stop localvol; echo unseen-data | dd of=$(mapped_path "$spare") bs=1M seek=8 conv=fsync,nocreat status=none"
    guest_cut_power
    guest_reverse_disks
    guest_boot
    guest_sh 'systemctl enable api-server.socket; ! systemctl is-active --quiet api-server.socket'
    equal "$(guest_marker "$(mapped_path "$kept")")" kept-data
    is_blank "$(mapped_path "$brief")"

    guest_sh 'systemctl start api-server.socket; systemctl restart localvol'
    wait_event brief-data '.reason == "EphemeralDataLost" and .type == "Warning"'
    wait_new_key "$idle" "$idle_key"
    wait_new_key "$spare" "$spare_key"
    not guest grep -qaF unseen-data "$(mapped_path "$spare")"
    wait_state "$lost" Claimed KeyMissing
    wait_event lost-data '.reason == "KeyMissing"'
    guest_sh "cp $KEYS/$(key_of "$kept").key $file"
    wait_state "$lost" Claimed KeyRejected
    guest test ! -e "$(pv_path "$lost")"
    equal "$(guest_disk_sum lost)" "$sum"
    guest mv /mnt/key "$file"
    equal "$(guest_marker "$(mapped_path "$lost")")" lost-data

    # A header that is gone is not made anew either.
    drop_mappings
    guest_sh "head -c 1M $(guest_disk_link lost) >/mnt/header; blkdiscard --force --zeroout --length 1M $(guest_disk_link lost); systemctl start localvol"
    wait_state "$lost" Claimed EncryptionFailed
    guest dd if=/mnt/header "of=$(guest_disk_link lost)" conv=fsync status=none
    equal "$(guest_marker "$(mapped_path "$lost")")" lost-data
}

@test "keys are wrapped by a systemd credential, which can be rotated, and never lie bare on their own disk" {
    guest_disk_plug a nvme
    guest_sh "disk=$(guest_disk_link a)"'; printf ",8M\n,\n" | sfdisk --quiet --label gpt $disk; udevadm settle
        mkfs.ext4 -q $disk-part1; mkdir -p /mnt/keys /mnt/disks/tree; mount $disk-part1 /mnt/keys; mount -t tmpfs tree /mnt/disks/tree
        ln -s $disk-part2 /mnt/disks/data
        head -c 32 /dev/urandom | base64 >/mnt/old; head -c 32 /dev/urandom >/mnt/new'
    unit_override LoadCredential=old:/mnt/old LoadCredential=new:/mnt/new
    configure() { unit_class 'hostDir: /mnt/disks' 'fsType: ext4' 'encryption: PerVolume' -- 'keyDirectory: /mnt/keys/k' "$@"; }
    old=/run/credentials/localvol.service/old new=/run/credentials/localvol.service/new
    configure
    unit_start
    wait_state data Waiting UnsafeKeyDirectory
    wait_state tree Skipped CannotEncrypt
    guest umount /mnt/disks/tree

    configure "masterKeyFile: $old"
    wait_state data Available
    pv=$(volume_get data .name)
    secret_write "$pv" wrapped-data

    configure "masterKeyFile: $new"
    wait_status 'any(.warnings[]; contains("cannot unwrap"))'
    drop_mappings
    guest systemctl start localvol
    wait_state data Claimed KeyRejected
    configure "masterKeyFile: [$new, $old]"
    wait_status ".keysWrappedBy == \"$new\""
    configure "masterKeyFile: $new"
    drop_mappings
    guest systemctl start localvol
    equal "$(guest_marker "$(mapped_path "$pv")")" wrapped-data

    # As the manual has it, for a machine without localvol.
    drop_mappings
    guest_sh "cd /mnt; KEY=keys/k/$(key_of "$pv").key MASTER=new DISK=disks/data
        $(docs_block operating/encryption by-hand)
        head -c 12 /dev/mapper/rescued | grep -q wrapped-data"
}

@test "with the keys, neither a lost ledger nor another machine loses anything" {
    for name in a b; do guest_disk_plug "$name" nvme; done
    KEYS=/mnt/keys crypt_select 'a, b' PerVolume
    unit_start
    a=$(disk_pv a)
    disk_pv b >/dev/null
    secret_write "$a" my-data

    drop_mappings
    guest_sh 'rm -r /var/lib/localvol; systemctl start localvol'
    equal "$(guest_marker "$(mapped_path "$a")")" my-data
    wait_disk b Held

    drop_mappings
    guest rm -r /var/lib/localvol
    api DELETE "$NODES/$NODE" >/dev/null
    NODE=$NODE-b
    node_create
    unit_start
    "$LOCALVOL" takeover "${NODE%-b}" --yes --timeout 3m --state-dir "$GUEST_DIR" --kubeconfig "$LOCALVOL_CLUSTER/admin.kubeconfig"
    equal "$(guest_marker "$(mapped_path "$(claim_volume my-data)")")" my-data

    # Nothing tells any more what the disk has held, so dropping the key is not enough.
    key=$(key_of "$a")
    claim_delete my-data
    wait_state "$a" Retained
    agent_command release "$a" --wipe --yes
    wait_status 'any(.volumes[]; .serial == "a" and .state == "Available")'
    equal "$(last_erasure '"\(.method) \(.keyDestroyed)"')" 'Zero true'
    not contains "$(KEYS=/mnt/keys key_files)" "$key"
}

@test "an ephemeral disk that leaves its class is let go, unless it has data that no claim is known for" {
    for name in empty used; do guest_disk_plug "$name" nvme; done
    guest_sh "mkdir -p /mnt/disks; ln -s $(guest_disk_link empty) $(guest_disk_link used) /mnt/disks"
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block' 'encryption: Ephemeral'
    unit_start
    empty=$(disk_pv empty) used=$(disk_pv used)
    key=$(key_of "$used") path=$(mapped_path "$used")

    guest systemctl stop localvol
    secret_put "$path" unseen-data
    guest_sh 'rm /mnt/disks/*; systemctl start localvol'
    wait_for pv_absent "$empty"
    wait_for unit_has_logged 'has data, and its only key'
    only_mapping() { [[ $(mappings) == "localvol-$key" ]]; }
    wait_for only_mapping

    guest ln -s "$(guest_disk_link used)" /mnt/disks
    wait_disk used Held
    agent_command release "$used" --keep-data --yes
    wait_state "$used" Available
    equal "$(guest_marker "$(mapped_path "$used")")" unseen-data
}

@test "a release spares the key that a copy of the disk needs" {
    for name in a copy; do guest_disk_plug "$name" nvme; done
    guest_sh "mkdir -p /mnt/disks; ln -s $(guest_disk_link a) /mnt/disks/a"
    unit_class 'hostDir: /mnt/disks' 'volumeMode: Block' 'encryption: PerVolume' -- "keyDirectory: $KEYS"
    unit_start
    pv=$(disk_pv a)
    secret_write "$pv" copied-data
    key=$(key_of "$pv")
    guest_sh "dd if=$(guest_disk_link a) of=$(guest_disk_link copy) bs=1M iflag=direct conv=fsync status=none
        udevadm settle; ln -s $(guest_disk_link copy) /mnt/disks/copy"
    copy=$(wait_disk copy Held | jq -r .name)

    claim_delete copied-data
    wait_new_key "$pv" "$key"
    equal "$(last_erasure '"\(.method) \(.keyDestroyed)"')" 'Zero false'
    agent_command release "$copy" --keep-data --yes
    wait_state "$copy" Available
    equal "$(guest_marker "$(mapped_path "$copy")")" copied-data
}

# release_has_ended PV OLD-KEY
release_has_ended() {
    local key
    ! guest systemctl is-active --quiet localvol || { key=$(key_of "$1" 2>/dev/null) && [[ -n $key && $key != "$2" ]]; }
}

# POWER_CUTS=all cuts the power at every step, which takes a reboot each.
@test "a release that is cut short after any flush ends under a new key" {
    gcc -D_GNU_SOURCE -shared -fPIC -o "$WORK/crash.so" "$ROOT/tests/lib/crash.c"
    guest install "$(guest_share "$WORK/crash.so")" /mnt/crash.so
    crashing() { unit_override Restart=no ExecStopPost= 'Environment=LD_PRELOAD=/mnt/crash.so CRASH_COUNTDOWN=/mnt/countdown'; }
    guest_disk_plug a nvme
    crypt_select a PerVolume
    crashing
    unit_start
    pv=$(disk_pv a)

    first=2 stride=3
    [[ ! -v POWER_CUTS ]] || first=1 stride=1
    for ((step = first; ; step += stride)); do
        secret_write "$pv" "secret-$step"
        key=$(key_of "$pv")
        guest_sh "truncate --size $step /mnt/countdown; sync"
        claim_delete "secret-$step"
        wait_for release_has_ended "$pv" "$key"
        ! guest_sh 'systemctl is-active --quiet localvol; test -s /mnt/countdown' || break

        if [[ ${POWER_CUTS:-11} =~ ^(all|$step)$ ]]; then
            guest_cut_power && guest_boot && guest rm /mnt/countdown && crashing
            # A PV that was made just before the cut is replaced too, as after any reboot.
            offered=$(key_of "$pv" 2>/dev/null)
            key=${offered:-$key}
        else
            drop_mappings
        fi
        guest systemctl start localvol
        wait_new_key "$pv" "$key"
        is_blank "$(mapped_path "$pv")"
        equal "$(key_files)" "$(key_of "$pv").key"
        not raw_has a "secret-$step"
    done
    ((step > 12))
    # Only a crash between the key file's removal and its record costs a wipe of the whole disk.
    guest rm /mnt/countdown
    agent_command erasures --json | jq -e '[.erasures[] | select(.result == "Succeeded" and .method != "CryptoErase")] | length <= 2'
}
