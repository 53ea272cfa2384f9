# shellcheck shell=bash
# Loop disks that pose as real drives. Loaded after e2e. They are in a made-up machine with a /sys, /dev, /run and
# boot ID of its own, which has no other disk, so a selector may be as wide as a user's.
# Change its drives only while no agent runs: nothing sends uevents for them.

# machine_boot: starts the machine anew, with no drives. From then on $LOCALVOL runs in it.
machine_boot() {
    MACHINE=$WORK/machine
    rm -rf "${MACHINE:?}"/{sys,dev,run}
    mkdir -p "$MACHINE"/{sys/{block,class/block,dev/block,kernel,fs},dev/{shm,disk/by-id},run/udev/data,real-sys}
    cp -a /dev/{null,zero,urandom} "$MACHINE/dev/"
    echo 0 >"$MACHINE/sys/kernel/uevent_seqnum"
    echo "$(</proc/sys/kernel/random/uuid)" >"$MACHINE/boot_id"
    [[ $LOCALVOL != "$MACHINE/localvol" ]] || return 0

    cat >"$MACHINE/enter" <<'END'
#!/usr/bin/env -S unshare --mount bash -e
machine=${0%/*}
mount --rbind /sys "$machine/real-sys"
mount --rbind /sys/fs "$machine/sys/fs"
mount --rbind /dev/shm "$machine/dev/shm"
mount --bind "$machine/boot_id" /proc/sys/kernel/random/boot_id
for directory in sys dev run; do
    mount --no-mtab --rbind "$machine/$directory" "/$directory"
done
SYSTEMD_DEVICE_VERIFY_SYSFS=0 exec "$@"
END
    printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' "$MACHINE/enter" "$LOCALVOL" >"$MACHINE/localvol"
    chmod +x "$MACHINE"/{enter,localvol}
    LOCALVOL=$MACHINE/localvol
}

# on_machine COMMAND...
on_machine() { "$MACHINE/enter" "$@"; }

# drive_plug DISK BUS NAME [ATTRIBUTE=VALUE | LINK]...: shows DISK as /dev/NAME, below /sys/devices/BUS. An attribute is
# a file of its sysfs directory, and a link is a name that udev gives it in /dev/disk/by-id.
drive_plug() {
    local disk=$1 name=$3 path=devices/$2/block/$3 number file item
    local directory=$MACHINE/sys/$path real=$MACHINE/real-sys/block/${1#/dev/}
    disk_is_ours "$disk" || return
    number=$(<"/sys/block/${disk#/dev/}/dev")

    mkdir -p "$directory"/{device,queue,holders,slaves}
    for file in dev size ro stat diskseq queue/{rotational,{discard,write_zeroes}_max_bytes}; do
        ln -s "$real/$file" "$directory/$file"
    done
    printf '%s\n' "MAJOR=${number%:*}" "MINOR=${number#*:}" "DEVNAME=$name" DEVTYPE=disk >"$directory/uevent"
    touch "$directory/device/uevent"
    ln -s /sys/class/block "$directory/subsystem"
    ln -s "../$path" "$MACHINE/sys/block/$name"
    ln -s "../../$path" "$MACHINE/sys/class/block/$name"
    ln -s "../../$path" "$MACHINE/sys/dev/block/$number"
    cp -a "$disk" "$MACHINE/dev/$name"

    echo I:1 >"$MACHINE/run/udev/data/b$number"
    for item in "${@:4}"; do
        if [[ $item == *=* ]]; then
            # Never through a link, which leads to the real sysfs.
            rm -f "$directory/${item%%=*}"
            printf '%b' "${item#*=}" >"$directory/${item%%=*}"
        else
            ln -sfn "../../$name" "$MACHINE/dev/disk/by-id/$item"
            echo "S:disk/by-id/$item" >>"$MACHINE/run/udev/data/b$number"
        fi
    done
}

# drive_nvme DISK NUMBER MODEL SERIAL [WWID]: as /dev/nvmeNUMBERn1. Without a WWID it has the kernel's made-up one.
drive_nvme() {
    local wwid=${5:-nvme.1e4b-$4-00000001}
    drive_plug "$1" "pci0000:00/0000:0$2:00.0/nvme/nvme$2" "nvme$2n1" "wwid=$wwid" nsid=1 device/transport=pcie \
        "device/model=$3" "device/serial=$4" "nvme-$wwid" "nvme-${3// /_}_$4" "nvme-${3// /_}_$4_1"
}

# drive_scsi DISK BUS NAME VENDOR MODEL SERIAL NAA [ATTRIBUTE=VALUE | LINK]...
drive_scsi() {
    drive_plug "${@:1:3}" "device/vendor=$4" "device/model=$5" "device/vpd_pg80=\\x00\\x80\\x00\\x20$6" \
        "device/wwid=naa.$7" "wwn-0x$7" "scsi-3$7" "${@:8}"
}

# config_drives [SELECTOR]: a Block class on the machine's drives; by default on all of them.
config_drives() {
    config_write <<<"storageClassMap: {$CLASS: {volumeMode: Block, deviceSelector: {settleTime: 0s, ${1:-minSize: 1Mi}}}}"
}

# wait_drive NAME STATE [REASON]: prints the name of its volume.
wait_drive() {
    wait_json ".volumes[] | select(.device == \"/dev/$1\" and .state == \"$2\" and .reason == ${3:+\"$3\" // }null) | .name" agent_status
}

# path_disk PV: prints the loop disk that a pod would get, or "nothing".
path_disk() {
    local number
    number=$(on_machine stat -Lc %t:%T "$(pv_get "$1" .spec.local.path)" 2>/dev/null) || { echo nothing && return; }
    echo "/dev/$(basename "$(realpath "/sys/dev/block/$((16#${number%:*})):$((16#${number#*:}))")")"
}
path_leads_to() { equal "$(path_disk "$1")" "$2"; }
