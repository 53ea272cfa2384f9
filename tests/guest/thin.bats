#!/usr/bin/env bats
# Thin pools under the hardened unit, with claims that no pod uses.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/thin

@test "a volume is written, snapshotted, restored, cloned and grown, and each copy outlives its source" {
    lvm_disks 128 a
    thin_start
    wait_capacity 116Mi 116Mi
    disk_soil a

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
    steal() {
        local content=$NAMESPACE-monday NAMESPACE=$NAMESPACE-b
        namespace_create
        snapshot_bind stolen "volumeHandle: '$handle'"
        wait_snapshot_error stolen 'not bound to a claim of that namespace'
        api PATCH "$(snapshot_path stolen)/status" "{\"status\": {\"boundVolumeSnapshotContentName\": \"$content\"}}" >/dev/null
        request thief Block 16Mi 'dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: stolen}'
        wait_event thief '.message | test("that names it in turn")'
        claim_delete thief
    }
    steal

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

@test "an overcommitted pool says that it fills, fails writes at once when full, and grows onto a new disk" {
    lvm_disks 48 a
    snapshots_define
    thin_start 'overcommit: 3'
    wait_capacity 108Mi 108Mi
    pv=$(provision data Block 80Mi)
    wait_thin '.sizeBytes == 40 * 1048576'
    claim_write data filler 33
    wait_event data '.reason == "ThinPoolFilling"'
    wait_disk a Waiting ThinPoolFilling
    wait_capacity 28Mi 28Mi
    claim_write data filler 39
    wait_capacity 0 0
    request late Block 4Mi
    wait_event late '.message | test("its thin pool is nearly full")'

    run -1 guest_sh "timeout 30 dd if=/dev/urandom of=$(claim_device data) bs=1M seek=39 count=8 oflag=direct status=none"
    contains "$output" "No space left on device"
    wait_state "$pv" Claimed ThinPoolFull
    contains "$(guest curl --silent 127.0.0.1:8080/metrics)" 'part="data"} 100'

    # It takes only what it needs of the new disk.
    lvm_disks 128 b
    wait_thin '.sizeBytes == 64 * 1048576'
    wait_status ".volumes[] | select(.name == \"$pv\") | .reason == null"
    claim_write data filler 44
    claim_shows data filler 44

    # Its zeroing is back on before the next tenant gets a block.
    guest_sh 'systemctl stop localvol; lvchange --zero n --select "segtype = thin-pool"; vgchange --activate n; systemctl start localvol'
    wait_for claim_shows data filler 44
    equal "$(guest lvs --noheadings --options zero --select 'segtype = thin-pool' </dev/null | xargs)" zero
}

@test "with no overcommit, a burst of writes to blocks that were once shared succeeds in a full pool" {
    lvm_disks 80 a
    snapshots_define
    thin_start
    provision data Block 32Mi
    claim_write data first 32
    copy cloned Block 32Mi claim data
    claim_write cloned second 32
    guest_sh "dd of=$(claim_device data) bs=32M count=1 iflag=fullblock oflag=direct conv=fsync status=none < <(yes third)"
    claim_shows data third 32
    not grep ThinPoolF <<<"$(unit_journal)"

    # With overcommit it could wait for good.
    guest_sh "sed -i 's/^\( *\)provisioning: Thin/&\n\1overcommit: 2/' /etc/localvol/discovery.yaml"
    wait_for guest_sh 'dmsetup table --target thin-pool | grep error_if_no_space'
}

@test "copies of an encrypted volume share its key until the last of them goes" {
    lvm_disks 96 a
    snapshots_define
    thin_start 'encryption: PerVolume' -- 'keyDirectory: /var/lib/localvol/keys'
    keys() { guest ls /var/lib/localvol/keys | grep -c '[.]key$' || true; }
    provision data Filesystem 15Mi
    device=$(claim_device data)

    # A snapshot that waits for its key holds up nothing else.
    guest_sh 'mv /var/lib/localvol/keys/*.key /mnt'
    snapshot_request monday data
    wait_snapshot_error monday '^the key .* is missing'
    provision other Block 3Mi
    claim_delete other
    wait_thin '.committedBytes == 16 * 1048576'

    # Nothing has flushed the file when the snapshot is taken.
    guest_sh "mkdir /mnt/data; mount $device /mnt/data; echo first-secret >/mnt/data/file; mv /mnt/*.key /var/lib/localvol/keys"
    wait_snapshot_ready monday
    wait_content monday '.status.restoreSize == 15 * 1048576'
    guest_sh 'echo second-secret >/mnt/data/file'
    copy cloned Filesystem 15Mi claim data
    guest umount /mnt/data
    equal "$(keys)" 3
    not disks_have -secret a

    claim_delete data
    wait_thin '.committedBytes == 32 * 1048576'
    equal "$(keys)" 2
    copy restored Filesystem 23Mi snapshot monday
    snapshot_delete monday
    wait_for content_absent monday
    equal "$(keys)" 2

    guest_sh 'systemctl stop localvol; dmsetup remove_all; rm -r /dev/localvol; systemctl start localvol'
    for pair in restored:first cloned:second; do
        device=$(claim_device "${pair%:*}")
        wait_for guest test -b "$device"
        equal "$(guest_sh "mount $device /mnt/data; cat /mnt/data/file; umount /mnt/data")" "${pair#*:}-secret"
    done

    claim_delete cloned
    wait_thin '.committedBytes == 24 * 1048576'
    claim_delete restored
    wait_no_pool
    equal "$(keys)" 0
    equal "$(agent_command erasures --json | jq -r '[.erasures[] | select(.claim) | "\(.claim | sub(".*/"; "")):\(.sanitization)"] | sort | join(" ")')" \
        "cloned:None data:None other:Clear restored:Clear"
}
