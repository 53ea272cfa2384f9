# Optional: without it, agents keep no inventory in the cluster and take no requests from it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localvolumenodes.localvol.io
spec:
  group: localvol.io
  scope: Cluster
  names: {kind: LocalVolumeNode, plural: localvolumenodes, singular: localvolumenode, shortNames: [lvn]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.ready}
        - {name: Free, type: integer, jsonPath: .status.free}
        - {name: Claimed, type: integer, jsonPath: .status.claimed}
        - {name: Wiping, type: integer, jsonPath: .status.wiping}
        - {name: Held, type: integer, jsonPath: .status.held}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: The volumes and skipped disks of one node, as its localvol agent sees them.
          properties:
            spec:
              type: object
              properties:
                requests:
                  type: array
                  description: Orders for the agent. Each is carried out once; status.requests has the outcomes.
                  maxItems: 32
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [id]
                  items:
                    type: object
                    required: [id, action]
                    properties:
                      id: {type: string, minLength: 1, maxLength: 63, description: A name for the request that was not used before.}
                      action: {type: string, enum: [Cordon, Uncordon, ReleaseWipe, ReleaseKeepData, Forget, Retire, RetireWipe, TakeOver, Refresh, Rescan, ListErasures]}
                      expires: {type: string, format: date-time, pattern: "Z$", description: "After this time, in UTC and by the API server's clock, it is refused."}
                      all: {type: boolean, description: "In place of a volume, the whole node."}
                      volume: {type: string, minLength: 1, maxLength: 253, description: The volume's name in the status.}
                      identity: {type: string, maxLength: 16384, description: The volume's identity in the status. Needed if it has one.}
                      token: {type: string, maxLength: 63, description: The volume's token in the status. Needed to release or wipe or forget it.}
                      claim: {type: string, maxLength: 317, description: "With ReleaseKeepData: NAMESPACE/NAME of the claim to reserve the PV for."}
                      pvName: {type: string, maxLength: 253, description: With TakeOver. This and the next three are the old PV's.}
                      storageClass: {type: string, maxLength: 253}
                      accessMode: {type: string, enum: [ReadWriteOnce, ReadWriteOncePod, ReadOnlyMany, ReadWriteMany]}
                      root: {type: string, maxLength: 262144}
                      serial: {type: string, maxLength: 253, description: "With ListErasures, as claim is: only the records that have it."}
                      after: {type: string, maxLength: 63, description: "With ListErasures: the last page's next."}
            # A newer agent may say more than this schema knows.
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ready: {type: boolean}
                agentDown: {type: boolean, description: The controller has not heard from the agent. All else is then out of date.}
                lastSeen: {type: string, description: When an agent that is down last renewed its Lease.}
                problems: {type: array, items: {type: string}, description: Why the agent is not ready.}
                warnings: {type: array, items: {type: string}, description: Troubles that leave it ready.}
                free: {type: integer, description: Volumes on offer.}
                claimed: {type: integer}
                wiping: {type: integer}
                held: {type: integer, description: Volumes that have data on them and wait to be released.}
                omittedVolumes: {type: integer, description: How many volumes were left out to limit this object's size.}
                classes:
                  type: array
                  description: Capacity and usage by class.
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                disks:
                  type: array
                  description: The disks under the volumes, with their health.
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                volumes:
                  type: array
                  description: Each volume and skipped disk, with its state, reason, remedy and wipe progress.
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                snapshots:
                  type: array
                  description: The snapshots in its thin pools.
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                requests:
                  type: array
                  description: The outcome of each request in the spec.
                  items:
                    type: object
                    properties:
                      id: {type: string}
                      digest: {type: string, description: Tells an edited request from the one that this outcome is for.}
                      outcome: {type: string, description: "Done, AlreadyDone or Refused."}
                      changed: {type: boolean, description: Whether the order changed anything.}
                      reason: {type: string, description: A fixed word for the cause of a refusal.}
                      message: {type: string}
                      erasures:
                        type: array
                        description: One page of the node's erasure log.
                        items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      next: {type: string, description: Where the following page begins. The last has none.}
