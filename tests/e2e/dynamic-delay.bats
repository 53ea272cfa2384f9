load ../lib/e2e
load ../lib/dynamic

@test "a claim whose volume cannot get its PV is told why, and keeps the volume" {
    disk=$(pool_disk a 8M)
    config_partition
    config_write <<<"$(<"$CONFIG")
customizeComponents:
  patches:
    - resourceType: PersistentVolume
      resourceName: '*'
      type: merge
      patch: {metadata: {ownerReferences: [{apiVersion: v1, kind: Event, name: e, uid: u}]}}"
    agent_start
    request data Block 3Mi
    wait_warning data ProvisioningDelayed "disallowed from being an owner"
    equal "$(object_get "$(claim_path data)" '.metadata.annotations["volume.kubernetes.io/selected-node"]')" "$NODE"
    equal "$(extents "$disk")" 1+3

    config_partition
    claim_volume data
    equal "$(extents "$disk")" 1+3
}
