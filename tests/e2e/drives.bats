#!/usr/bin/env bats
# Drives that lie about who they are, and drives that are no local disks.

# bats file_tags=long
load ../lib/e2e
load ../lib/drives

EUI=eui.0100000000000000

setup() { e2e_setup && machine_boot && config_drives; }
reboot_machine() { agent_stop && machine_boot; }

# tenant NAME DISK: claims the drive under its name, and fills it. Sets $pv.
tenant() {
    pv=$(wait_drive "$1" Available)
    claim_bind "$pv" "$1"
    wait_object "$PVS/$pv" '.metadata.annotations["localvol.io/claim-uid"]'
    disk_fill "$2" "secret-$1"
}

# The kernel clears the EUI of the second.
plug_nvme_pair() { drive_nvme "$1" 0 Cheap "$2" "$EUI" && drive_nvme "$3" 1 Cheap "$4"; }

# bridge DISK [PORT NAME]
bridge() {
    drive_scsi "$1" "pci0000:00/usb2/2-${2:-1}/host0/0:0:0:0" "${3:-sda}" ASMT 2115 00000000000000000000 5000000000000001
}

@test "when an EUI goes to the other NVMe disk, each path and each wipe keeps to its own" {
    a=$(disk_create) b=$(disk_create)
    plug_nvme_pair "$a" A1 "$b" B2
    agent_start
    tenant nvme0n1 "$a"
    pv_a=$pv
    tenant nvme1n1 "$b"

    reboot_machine
    plug_nvme_pair "$b" B2 "$a" A1
    path_leads_to "$pv_a" "$a"
    path_leads_to "$pv" "$b"

    agent_start
    wait_drive nvme0n1 Claimed
    wait_drive nvme1n1 Claimed
    claim_delete nvme0n1
    wait_drive nvme1n1 Available
    equal "$(pv_count)" 2
    disk_is_zero "$a"
    disk_has "$b" secret-nvme1n1
    path_leads_to "$pv" "$b"
}

@test "a link that leads through an EUI is moved to the serial when the agent starts" {
    a=$(disk_create)
    drive_nvme "$a" 0 Cheap A1 "$EUI"
    agent_start
    tenant nvme0n1 "$a"
    agent_stop
    link=$(pv_get "$pv" .spec.local.path)
    ln -sfn "/dev/disk/by-id/nvme-$EUI" "$link"

    agent_start
    links_to_serial() { equal "$(readlink "$link")" /dev/disk/by-id/nvme-Cheap_A1_1; }
    wait_for links_to_serial
    path_leads_to "$pv" "$a"
}

@test "the disk that inherits the EUI of a dead one goes on serving" {
    a=$(disk_create) b=$(disk_create)
    plug_nvme_pair "$a" A1 "$b" B2
    agent_start
    tenant nvme0n1 "$a"
    pv_a=$pv
    tenant nvme1n1 "$b"

    reboot_machine
    drive_nvme "$b" 0 Cheap B2 "$EUI"
    path_leads_to "$pv_a" nothing
    agent_start
    wait_state "$pv_a" Missing StorageMissing
    claim_delete nvme1n1
    wait_drive nvme0n1 Available
    disk_is_zero "$b"
    path_leads_to "$pv_a" nothing
}

@test "two NVMe disks that both show one EUI, as before Linux 5.18, are both offered" {
    drive_nvme "$(disk_create)" 0 Cheap A1 "$EUI"
    drive_nvme "$(disk_create)" 1 Cheap B2 "$EUI"
    agent_start
    wait_drive nvme0n1 Available
    wait_drive nvme1n1 Available
}

@test "a larger disk behind the same USB bridge is not the old one grown" {
    old=$(disk_create) new=$(disk_create 32M)
    bridge "$old"
    agent_start
    tenant sda "$old"

    reboot_machine
    disk_fill "$new" photos
    sum=$(disk_sum "$new")
    bridge "$new"
    path_leads_to "$pv" nothing
    agent_start
    wait_state "$pv" Missing StorageMissing
    claim_delete sda
    wait_pv "$pv" Released
    wait_drive sda Skipped NotZero
    path_leads_to "$pv" nothing
    equal "$(pv_get "$pv" .spec.capacity.storage)" 16Mi
    equal "$(disk_sum "$new")" "$sum"
}

@test "a blank disk behind that bridge is offered, and the old one is known on its return" {
    old=$(disk_create) new=$(disk_create 32M)
    bridge "$old"
    agent_start
    tenant sda "$old"

    reboot_machine
    bridge "$new"
    agent_start
    other=$(wait_drive sda Available)
    path_leads_to "$other" "$new"
    path_leads_to "$pv" nothing

    reboot_machine
    bridge "$old"
    agent_start
    wait_for path_leads_to "$pv" "$old"
    wait_for pv_absent "$other"
    disk_has "$old" secret-sda
}

@test "a disk that the operator linked through the bridge's name is not wiped after a swap" {
    old=$(disk_create) new=$(disk_create 32M)
    config_class "volumeMode: Block"
    ln -s /dev/disk/by-id/wwn-0x5000000000000001 "$DISKS/a"
    bridge "$old"
    agent_start
    tenant sda "$old"

    reboot_machine
    disk_fill "$new" photos
    sum=$(disk_sum "$new")
    bridge "$new"
    claim_delete sda
    agent_start
    wait_state "$pv" Held IdentityInDoubt
    equal "$(disk_sum "$new")" "$sum"
}

@test "behind a bridge that names no disk, a claim survives a reboot, and then only an operator wipes" {
    disk=$(disk_create)
    bridge "$disk"
    agent_start
    tenant sda "$disk"
    claim_delete sda
    wait_new_pv "$pv" "$PV_UID"
    tenant sda "$disk"

    reboot_machine
    bridge "$disk"
    agent_start
    wait_for path_leads_to "$pv" "$disk"
    claim_delete sda
    wait_state "$pv" Held OtherWriter
    disk_has "$disk" secret-sda
    agent_command release "$pv" --wipe
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}

@test "a USB disk with a name of its own is recycled after a reboot" {
    disk=$(disk_create)
    plug() { drive_scsi "$disk" pci0000:00/usb2/2-1/host0/0:0:0:0 sda Seagate Expansion NA8K3F2Q 5000c500a1b2c3d4; }
    plug
    agent_start
    tenant sda "$disk"

    reboot_machine
    plug
    claim_delete sda
    agent_start
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
}

@test "two bridges with one name are not two paths to one disk" {
    a=$(disk_create) b=$(disk_create)
    bridge "$a" 1 sda
    bridge "$b" 2 sdb
    agent_start
    path_leads_to "$(wait_drive sda Available)" "$a"
    path_leads_to "$(wait_drive sdb Available)" "$b"
}

@test "a wide selector, and the recipe for clouds, take a cloud's local disks and leave its network disks" {
    local -a models=(nvme_card nvme_card0 "Amazon EC2 NVMe Instance Storage" "Microsoft NVMe Direct Disk v2"
        nvme_card-pd "Amazon Elastic Block Store" "MSFT NVMe Accelerator v1.0")
    for i in "${!models[@]}"; do
        drive_nvme "$(disk_create)" "$i" "${models[i]}" "serial$i"
    done
    drive_scsi "$(disk_create)" virtio0/host0/0:0:1:0 sda Google PersistentDisk data 6001

    scanned() { "$LOCALVOL" scan --json --config "$CONFIG" --state-dir "$WORK/none" | jq -r '[.volumes | sort_by(.device)[] | .reason // .state] | join(" ")'; }
    offered=$(printf 'Available %.0s' 1 2 3 4)
    equal "$(scanned)" "${offered}NetworkBacked NetworkBacked NetworkBacked NetworkBacked"
    config_drives 'paths: ["/dev/disk/by-id/nvme-*"]'
    equal "$(scanned)" "${offered}NetworkBacked NetworkBacked NetworkBacked NotSelected"
    config_drives 'models: ["nvme_card*", "Amazon*", "M*"]'
    equal "$(scanned)" "${offered}NetworkBacked NetworkBacked NetworkBacked NotSelected"
    config_drives "$(grep -o 'models: .*Instance Storage.*' "$ROOT/docs/getting-started/recipes.md")"
    equal "$(scanned)" "${offered}NotSelected NotSelected NotSelected NotSelected"

    others=$(printf 'NotSelected %.0s' 1 2 3 4)
    config_drives 'models: [nvme_card-pd, "Amazon Elastic Block Store", "MSFT NVMe Accelerator*", PersistentDisk]'
    equal "$(scanned)" "${others}Available Available Available Available"
    config_drives 'paths: ["/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_*", /dev/sda]'
    equal "$(scanned)" "${others}NotSelected Available NotSelected Available"
    config_drives 'serials: [serial4, "serial[56]"]'
    equal "$(scanned)" "${others}Available NetworkBacked NetworkBacked NotSelected"
}

@test "a claim on a network disk that the selector does not name keeps working, and an unclaimed PV goes" {
    a=$(disk_create) b=$(disk_create)
    plug() { drive_nvme "$a" 0 "Amazon Elastic Block Store" vol0a && drive_nvme "$b" 1 "Amazon Elastic Block Store" vol0b; }
    plug
    config_drives 'models: ["Amazon Elastic Block Store"]'
    agent_start
    unclaimed=$(wait_drive nvme1n1 Available)
    tenant nvme0n1 "$a"

    reboot_machine
    plug
    config_drives 'paths: ["/dev/disk/by-id/nvme-*"]'
    agent_start
    wait_drive nvme0n1 Claimed
    path_leads_to "$pv" "$a"
    wait_for pv_absent "$unclaimed"

    claim_delete nvme0n1
    wait_drive nvme0n1 Waiting NetworkBacked
    disk_is_zero "$a"
    equal "$(pv_count)" 0
}

@test "a host-managed zoned disk is refused, by a selector and in a directory, and a host-aware one is not" {
    drive_scsi "$(disk_create)" host0/0:0:0:0 sda ATA Archive Z1 5000c50000000001 queue/zoned=host-managed
    drive_scsi "$(disk_create)" host0/0:0:1:0 sdb ATA Archive Z2 5000c50000000002 queue/zoned=host-aware
    agent_start
    wait_drive sda Skipped Zoned
    wait_drive sdb Available

    ln -s /dev/sda "$DISKS/a"
    config_class
    wait_state a Skipped Zoned
}
