#!/usr/bin/env bats
# Thin volumes under real pods, from the DaemonSet with its CSI node service.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/thin
load lib/chart

pod_has_said() { contains "$(guest_pod_log "$1")" "$2"; }

# install_with KEYS: more keys of the class, which takes the disk a.
install_with() {
    snapshots_define
    echo "classes: [{name: $CLASS, provisioning: Thin, deviceSelector: {serials: [a], settleTime: 0s}, $1}]" >"$WORK/values.yaml"
    guest_chart_install --values "$WORK/values.yaml" --set controller.replicas=1
}

# Writes until its filesystem has grown, and checks that no write was lost.
WRITER='size() { df -k /data | awk "END { print \$(NF - 4) }"; }; before=$(size); echo monday >/data/table; echo began; count=0
    until [ "$(size)" -gt $((before + 20000)) ]; do echo $((count += 1)) >>/data/log; sync /data/log; sleep 1; done
    seq $count | cmp - /data/log'

@test "a pod's volume is snapshotted, restored beside it, cloned and grown, while its services restart" {
    GUEST_DISK_SIZE=1200M guest_disk_plug a scsi
    install_with 'fsType: xfs, storageClass: {mountOptions: [noatime]}'
    class_create_dynamic "$CLASS-ext4" 'allowVolumeExpansion: true' \
        "parameters: {infraStorageClassName: $CLASS, csi.storage.k8s.io/fstype: ext4}"

    claim_create xfs Filesystem 300Mi
    CLASS=$CLASS-ext4 claim_create ext4 Filesystem 32Mi
    claim_create raw Block 8Mi
    for name in xfs ext4; do guest_pod_run "$name" "$WRITER" "$name" Filesystem; done
    guest_pod_run raw 'cmp -n 8388608 /dev/data /dev/zero; echo raw-data | dd of=/dev/data conv=fsync' raw Block
    for name in xfs ext4; do wait_for pod_has_said "$name" began; done
    guest_pod_wait raw

    snapshot_take monday xfs
    guest_sh 'for file in /var/lib/kubelet/plugins/kubernetes.io/csi/localvol.io/*/globalmount/table; do echo tuesday >$file; done'
    copy_request restored Filesystem 360Mi snapshot monday
    copy_request cloned Filesystem 64Mi claim ext4
    copy_request raw-clone Block 8Mi claim raw
    api POST "/api/v1/namespaces/$NAMESPACE/pods" "
metadata: {name: reader}
spec:
  hostNetwork: true
  restartPolicy: Never
  securityContext: {runAsUser: 1000, fsGroup: 2000}
  containers:
    - name: main
      image: '$TOOLBOX_IMAGE'
      imagePullPolicy: Never
      command: [sh, -c, 'cat /restored/table /cloned/table; touch /restored/own && stat -c group=%g /restored/own; touch /cloned/own
                ; df -m /restored /cloned; grep -e /restored -e /cloned /proc/mounts']
      volumeMounts: [{name: restored, mountPath: /restored}, {name: cloned, mountPath: /cloned}]
  volumes:
    - {name: restored, persistentVolumeClaim: {claimName: restored}}
    - {name: cloned, persistentVolumeClaim: {claimName: cloned, readOnly: true}}" >/dev/null
    guest_pod_run raw-clone 'head -n 1 /dev/data | grep -x raw-data' raw-clone Block
    guest_pod_wait reader
    wait_for pod_has_said reader "/cloned ext4"
    log=$(guest_pod_log reader)
    contains "$log" $'monday\ntuesday\ngroup=2000\n'
    contains "$log" "Read-only file system"
    grep -qE ' /restored xfs .*noatime.*nouuid' <<<"$log"
    grep -qE ' (29|3[0-9])[0-9] .* /restored$' <<<"$log"
    grep -qE ' [56][0-9] .* /cloned$' <<<"$log"
    guest_pod_wait raw-clone

    guest_sh "kill $(agent_process) \$(pgrep --full '^/usr/bin/localvol csi')"
    claim_resize xfs 340Mi
    claim_resize ext4 64Mi
    # The kubelet looks at a pod's volumes once a minute, or when the pod changes.
    for name in xfs ext4; do
        wait_object "$PVS/$(claim_volume "$name")" '.spec.capacity.storage | IN("64Mi", "340Mi")'
        api PATCH "/api/v1/namespaces/$NAMESPACE/pods/$name" '{"metadata": {"annotations": {"touched": "yes"}}}' >/dev/null
    done
    for name in xfs ext4; do guest_pod_wait "$name"; done
    wait_grown xfs 340Mi
    wait_grown ext4 64Mi

    kubectl delete --namespace "$NAMESPACE" --wait=false pod/{xfs,ext4,raw,reader,raw-clone} pvc/{xfs,ext4,raw,restored,cloned,raw-clone}
    snapshot_delete monday
    wait_no_pool
    not disks_have tuesday a
    not disks_have raw-data a
}

@test "a volume, its snapshot and a copy go in every order; then a pod fills the pool, and a snapshot outlasts that and a power cut" {
    lvm_disks 96 a
    install_with 'overcommit: 3, storageClass: true'
    orders=(vsc vcs svc scv cvs csv)
    for order in "${orders[@]}"; do request "v-$order" Block 4Mi; done
    for order in "${orders[@]}"; do claim_write "v-$order" "$order-data" 1 && snapshot_request "s-$order" "v-$order"; done
    for order in "${orders[@]}"; do copy_request "c-$order" Block 4Mi snapshot "s-$order"; done
    for order in "${orders[@]}"; do claim_shows "c-$order" "$order-data" 1; done

    for step in 0 1 2; do
        for order in "${orders[@]}"; do
            name=${order:step:1}-$order
            if [[ $name == s-* ]]; then snapshot_delete "$name"; else api DELETE "$(claim_path "$name")" >/dev/null; fi
        done
        ((step < 2)) || break
        WAIT=$((3 * WAIT)) wait_thin ".committedBytes == $(((2 - step) * 6 * 4 << 20))"
        for order in "${orders[@]}"; do
            for kind in v c; do [[ ${order:step+1} != *$kind* ]] || claim_shows "$kind-$order" "$order-data" 1; done
            disks_have "$order-data" a
        done
    done
    WAIT=$((3 * WAIT)) wait_no_pool
    not disks_have -data a
    equal "$(agent_command erasures --json | jq -c '.erasures | [length, (map(select(.sharedWithCopies | not)) | length)]')" '[18,6]'

    claim_create small Block 4Mi
    claim_create large Block 160Mi
    guest_pod_run small 'echo monday | dd of=/dev/data conv=fsync' small Block
    guest_pod_wait small
    snapshot_take monday small
    guest_pod_run large 'dd if=/dev/zero of=/dev/data bs=1M count=150 oflag=direct 2>&1 | grep "No space left"' large Block
    guest_pod_wait large
    wait_event large '.reason == "ThinPoolFull"'
    kubectl delete pod/{small,large} --namespace "$NAMESPACE"

    guest_cut_power
    guest_boot
    guest_kubelet_start
    api DELETE "$(claim_path large)" >/dev/null
    copy_request restored Block 4Mi snapshot monday
    guest_pod_run restored 'head -n 1 /dev/data | grep -x monday' restored Block
    guest_pod_wait restored
}
