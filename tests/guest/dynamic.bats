#!/usr/bin/env bats
# Dynamic volumes under real pods, with udev, enforced quotas and both systemd units.

load lib/guest

setup() { guest_test_begin && unit_install; }

# serve NAME CLASS MODE SIZE SCRIPT: starts a pod with a new claim.
serve() { CLASS=$CLASS-$2 claim_create "$1" "$3" "$4" && guest_pod_run "$1" "$5" "$1" "$3"; }

@test "pods use partitions and directories, and writing past a quota fails" {
    guest_disk_plug carved nvme
    guest_disk_plug ext4 scsi
    GUEST_DISK_SIZE=320M guest_disk_plug xfs virtio
    guest_sh "mkfs.xfs -q $(guest_disk_node xfs); mkfs.ext4 -q -O project,quota $(guest_disk_node ext4)
        mount --mkdir -o prjquota $(guest_disk_node xfs) /mnt/xfs; mount --mkdir -o prjquota $(guest_disk_node ext4) /mnt/ext4"

    unit_configure <<YAML
storageClassMap:
  $CLASS-disk: {provisioning: Partition, fsType: ext4, deviceSelector: {serials: [carved], settleTime: 0s}}
  $CLASS-xfs: {provisioning: Directory, hostDir: /mnt/xfs}
  $CLASS-ext4: {provisioning: Directory, hostDir: /mnt/ext4}
YAML
    for kind in disk xfs ext4; do class_create_dynamic "$CLASS-$kind" "allowVolumeExpansion: true"; done
    unit_start_controller
    guest_kubelet_start
    unit_start

    overfill='dd if=/dev/zero of=/data/within bs=1M count=3 conv=fsync
        if dd if=/dev/zero of=/data/beyond bs=1M count=3 conv=fsync; then exit 1; fi'
    serve block disk Block 4Mi 'cmp -n 4194304 /dev/data /dev/zero; echo tenant-secret | dd of=/dev/data conv=fsync'
    serve files disk Filesystem 16Mi 'grep " /data ext4 " /proc/mounts; echo tenant-secret >/data/file; sync'
    serve xfs xfs Filesystem 4Mi "$overfill"
    serve ext4 ext4 Filesystem 4Mi "$overfill"
    for pod in block files xfs ext4; do guest_pod_wait "$pod"; done
    contains "$(guest_pod_log xfs)" "No space left"
    contains "$(guest_pod_log ext4)" "quota exceeded"
    grep -qaF tenant-secret "$(guest_disk_file carved)"

    for claim in xfs ext4; do
        api PATCH "$(claim_path "$claim")" '{"spec": {"resources": {"requests": {"storage": "8Mi"}}}}' >/dev/null
        wait_object "$(claim_path "$claim")" '.status.capacity.storage == "8Mi"'
        equal "$(guest df --block-size 1M --output=size "$(pv_path "$(claim_volume "$claim")")" | tail -n 1 | xargs)" 8
    done

    for pod in block files xfs ext4; do pod_delete "$pod" && claim_delete "$pod"; done
    wait_status '[.volumes[] | [.state, .pool.volumes]] == [range(3) | ["Available", 0]]'
    not grep -qaF tenant-secret "$(guest_disk_file carved)"

    guest systemctl reload localvol-controller
    contains "$(guest curl -fsS http://127.0.0.1:8081/metrics)" $'\nlocalvol_controller_leader 1'
    equal "$(guest systemctl show --value --property NRestarts localvol-controller)" 0

    # udev got in the way of nothing. That a look was overdue only says that the emulation was slow.
    journal=$(unit_journal)
    contains "$journal" "is now a pool"
    not grep -P 'StorageMissing|PoolFailed(?!.*does not answer)' <<<"$journal"
}
