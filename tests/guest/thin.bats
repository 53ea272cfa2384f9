#!/usr/bin/env bats
# Thin pools under the hardened unit, with claims that no pod uses.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/thin

@test "a volume is written, snapshotted, restored, cloned and grown, and each copy outlives its source" {
    lvm_disks 128 a
    disk_soil a
    thin_start
    wait_capacity 116Mi 116Mi

    # The snapshot kinds come later.
    pv=$(provision data Block 14Mi)
    equal "$(pv_get "$pv" '[.spec.csi.driver, .spec.csi.volumeHandle, .spec.capacity.storage, .spec.local] | join(" ")')" \
        "localvol.io $NODE:${pv#pvc-} 16Mi "
    wait_thin '.sizeBytes == 20 * 1048576'
    guest_sh "printf x | dd of=$(claim_device data) bs=4K seek=1 conv=sync,nocreat oflag=direct status=none
        cmp -n 4096 $(claim_device data) /dev/zero; cmp -i 8192 -n 1048576 $(claim_device data) /dev/zero"
    claim_write data first 8
    snapshots_define
    snapshot_take monday data
    wait_content monday '.status | .restoreSize == 16 * 1048576 and (.creationTime / 1e9 - now | fabs) < 600'
    claim_write data second 4
    contains "$(agent_command status)" "$NAMESPACE/monday"

    copy restored Block 20Mi snapshot monday
    claim_shows restored first 8
    claim_write data second 12
    copy cloned Block 14Mi claim data
    claim_shows cloned second 12
    claim_write cloned third 16
    claim_shows data second 12
    claim_resize restored 32Mi
    wait_grown restored 32Mi
    claim_shows restored first 8
    wait_capacity 36Mi 36Mi

    copy_request small Block 12Mi snapshot monday
    wait_event small '.message | test("has 16Mi, and a copy cannot be smaller")'
    copy_request mounted Filesystem 16Mi claim data
    wait_event mounted '.message | test("has the volumeMode Block")'
    claim_resize data 36Mi
    wait_grown data 36Mi
    snapshot_request large data
    wait_snapshot_error large 'has no room'
    for name in small mounted; do claim_delete "$name"; done
    snapshot_delete large
    wait_for content_absent large

    # Another namespace gets nothing by naming the volume, nor by a VolumeSnapshot that only claims the content.
    handle=$(claim_handle cloned)
    (
        content=$NAMESPACE-monday NAMESPACE=$NAMESPACE-b
        namespace_create
        snapshot_bind stolen "volumeHandle: '$handle'"
        wait_snapshot_error stolen 'not bound to a claim of that namespace'
        api PATCH "$(snapshot_path stolen)/status" "{\"status\": {\"boundVolumeSnapshotContentName\": \"$content\"}}" >/dev/null
        request thief Block 16Mi 'dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: stolen}'
        wait_event thief '.message | test("that names it in turn")'
        claim_delete thief
    )

    claim_delete data
    claim_delete restored
    wait_thin '.committedBytes == 32 * 1048576'
    equal "$(agent_command erasures --claim "$NAMESPACE/data" --json | jq -c '.erasures | map([.method, .sharedWithCopies, .result])')" \
        '[["ThinDiscard",true,"Succeeded"]]'
    not disks_have second a
    copy late Block 16Mi snapshot monday
    snapshot_delete monday
    wait_for content_absent monday
    claim_shows late first 8
    claim_shows cloned third 16

    for name in late cloned; do claim_delete "$name"; done
    wait_no_pool
    for marker in first third; do not disks_have "$marker" a; done
    not grep -P 'StorageMissing|PoolFailed(?!.*does not answer)' <<<"$(unit_journal)"
}
