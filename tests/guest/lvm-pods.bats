#!/usr/bin/env bats
# LVM pools under real pods.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/lvm

setup() { guest_test_begin && unit_install; }

# Writes until its filesystem has more than $1 KiB, and then more than it had room for at first.
GROWER='before=$(df -k /data | awk "END { print \$(NF - 4) }"); echo began; count=0
    until [ "$(df -k /data | awk "END { print \$(NF - 4) }")" -gt $((before + 20000)) ]; do
        echo $((count += 1)) >>/data/log; sync /data/log; sleep 1
    done
    seq $count | cmp - /data/log; grep " /data " /proc/mounts'

pod_has_said() { contains "$(guest_pod_log "$1")" "$2"; }

# iops CLAIM: what fio gets of its volume from among the pods.
iops() {
    guest systemd-run --quiet --pipe --slice kubepods.slice fio --name test --filename "$(claim_device "$1")" --readonly \
        --rw randread --direct 1 --time_based --runtime 4 --output-format json </dev/null | jq '.jobs[0].read.iops | floor'
}

@test "ext4 and XFS grow as pods write, an ephemeral volume comes and goes, and io.max holds" {
    lvm_disks 512 a
    lvm_class 'fsType: ext4' 'mkfsOptions: [-L, tuned]' 'ioLimits: {readIOPS: 50, writeBandwidth: 100Mi}'
    class_create_dynamic "$CLASS" 'allowVolumeExpansion: true'
    class_create_dynamic "$CLASS-xfs" 'allowVolumeExpansion: true' \
        "parameters: {infraStorageClassName: $CLASS, csi.storage.k8s.io/fstype: xfs, readIOPS: '100000'}"
    unit_start_controller
    guest_kubelet_start
    unit_start

    claim_create ext4 Filesystem 32Mi
    CLASS=$CLASS-xfs claim_create xfs Filesystem 300Mi
    for name in ext4 xfs; do guest_pod_run "$name" "$GROWER" "$name" Filesystem; done
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: brief}
spec:
  hostNetwork: true
  restartPolicy: Never
  containers: [{name: main, image: '$TOOLBOX_IMAGE', imagePullPolicy: Never, volumeMounts: [{name: scratch, mountPath: /data}],
                command: [sh, -ec, 'echo brief-data >/data/file; sync']}]
  volumes:
    - name: scratch
      ephemeral: {volumeClaimTemplate: {spec: {storageClassName: $CLASS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}}}" >/dev/null

    for name in ext4 xfs; do wait_for pod_has_said "$name" began; done
    claim_resize ext4 64Mi
    claim_resize xfs 340Mi

    guest_pod_wait brief
    disks_have brief-data a
    scratch=$(claim_volume brief-scratch)
    api DELETE "/api/v1/namespaces/$NAMESPACE/pods/brief" >/dev/null

    equal "$(guest blkid --probe --output value --match-tag LABEL "$(claim_device ext4)")" tuned
    limited=$(iops ext4) free=$(iops xfs)
    ((limited <= 60 && free > 2 * limited)) || fail "fio got $limited IOPS under a limit of 50, and $free without"

    # The kubelet looks at a pod's volumes once a minute, or when the pod changes.
    for name in ext4 xfs; do
        wait_object "$PVS/$(claim_volume "$name")" '.spec.capacity.storage | IN("64Mi", "340Mi")'
        api PATCH "/api/v1/namespaces/$NAMESPACE/pods/$name" '{"metadata": {"annotations": {"touched": "yes"}}}' >/dev/null
    done
    for name in ext4 xfs; do
        guest_pod_wait "$name"
        wait_for pod_has_said "$name" " /data $name "
    done
    wait_grown ext4 64Mi
    wait_grown xfs 340Mi
    wait_for pv_absent "$scratch"
    not disks_have brief-data a
}
