# Generated from discovery.yaml by `localvol manifests --only crd`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localvolumenodes.localvol.io
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  group: localvol.io
  scope: Cluster
  names:
    kind: LocalVolumeNode
    plural: localvolumenodes
    singular: localvolumenode
    shortNames:
    - lvn
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: boolean
      jsonPath: ".status.ready"
    - name: Free
      type: integer
      jsonPath: ".status.free"
    - name: Claimed
      type: integer
      jsonPath: ".status.claimed"
    - name: Wiping
      type: integer
      jsonPath: ".status.wiping"
    - name: Held
      type: integer
      jsonPath: ".status.held"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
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
                x-kubernetes-list-map-keys:
                - id
                items:
                  type: object
                  required:
                  - id
                  - action
                  properties:
                    id:
                      type: string
                      minLength: 1
                      maxLength: 63
                      description: A name for the request that was not used before.
                    action:
                      type: string
                      enum:
                      - Cordon
                      - Uncordon
                      - ReleaseWipe
                      - ReleaseKeepData
                      - Forget
                      - Retire
                      - RetireWipe
                      - TakeOver
                      - Refresh
                      - Rescan
                      - ListErasures
                    expires:
                      type: string
                      format: date-time
                      pattern: Z$
                      description: After this time, in UTC and by the API server's clock, it is refused.
                    all:
                      type: boolean
                      description: In place of a volume, the whole node.
                    volume:
                      type: string
                      minLength: 1
                      maxLength: 253
                      description: The volume's name in the status.
                    identity:
                      type: string
                      maxLength: 16384
                      description: The volume's identity in the status. Needed if it has one.
                    token:
                      type: string
                      maxLength: 63
                      description: The volume's token in the status. Needed to release or wipe or forget it.
                    claim:
                      type: string
                      maxLength: 317
                      description: 'With ReleaseKeepData: NAMESPACE/NAME of the claim to reserve the PV for.'
                    pvName:
                      type: string
                      maxLength: 253
                      description: With TakeOver. This and the next three are the old PV's.
                    storageClass:
                      type: string
                      maxLength: 253
                    accessMode:
                      type: string
                      enum:
                      - ReadWriteOnce
                      - ReadWriteOncePod
                      - ReadOnlyMany
                      - ReadWriteMany
                    root:
                      type: string
                      maxLength: 262144
                    serial:
                      type: string
                      maxLength: 253
                      description: 'With ListErasures, as claim is: only the records that have it.'
                    after:
                      type: string
                      maxLength: 63
                      description: 'With ListErasures: the last page''s next.'
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              ready:
                type: boolean
              agentDown:
                type: boolean
                description: The controller has not heard from the agent. All else is then out of date.
              lastSeen:
                type: string
                description: When an agent that is down last renewed its Lease.
              problems:
                type: array
                items:
                  type: string
                description: Why the agent is not ready.
              warnings:
                type: array
                items:
                  type: string
                description: Troubles that leave it ready.
              free:
                type: integer
                description: Volumes on offer.
              claimed:
                type: integer
              wiping:
                type: integer
              held:
                type: integer
                description: Volumes that have data on them and wait to be released.
              omittedVolumes:
                type: integer
                description: How many volumes were left out to limit this object's size.
              classes:
                type: array
                description: Capacity and usage by class.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              disks:
                type: array
                description: The disks under the volumes, with their health.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              volumes:
                type: array
                description: Each volume and skipped disk, with its state, reason, remedy and wipe progress.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              snapshots:
                type: array
                description: The snapshots in its thin pools.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              requests:
                type: array
                description: The outcome of each request in the spec.
                items:
                  type: object
                  properties:
                    id:
                      type: string
                    digest:
                      type: string
                      description: Tells an edited request from the one that this outcome is for.
                    outcome:
                      type: string
                      description: Done, AlreadyDone or Refused.
                    changed:
                      type: boolean
                      description: Whether the order changed anything.
                    reason:
                      type: string
                      description: A fixed word for the cause of a refusal.
                    message:
                      type: string
                    erasures:
                      type: array
                      description: One page of the node's erasure log.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    next:
                      type: string
                      description: Where the following page begins. The last has none.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localvolumeerasures.localvol.io
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  group: localvol.io
  scope: Cluster
  names:
    kind: LocalVolumeErasure
    plural: localvolumeerasures
    singular: localvolumeerasure
    shortNames:
    - lve
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: ".spec.node"
    - name: Serial
      type: string
      jsonPath: ".spec.serial"
    - name: Claim
      type: string
      jsonPath: ".spec.claim"
    - name: Method
      type: string
      jsonPath: ".spec.method"
    - name: Result
      type: string
      jsonPath: ".spec.result"
    - name: Sanitization
      type: string
      jsonPath: ".spec.sanitization"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
    schema:
      openAPIV3Schema:
        type: object
        description: The record of one run of a wipe, as the node's localvol agent has it in its log.
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - id
            - node
            - result
            x-kubernetes-validations:
            - rule: self == oldSelf
              message: the record of an erasure cannot be changed
            properties:
              id:
                type: string
              node:
                type: string
              model:
                type: string
              serial:
                type: string
              disks:
                type: array
                description: For a volume that lies on several.
                maxItems: 1024
                items:
                  type: object
                  properties:
                    model:
                      type: string
                    serial:
                      type: string
              identity:
                type: string
              path:
                type: string
              bytes:
                type: integer
                format: int64
              pv:
                type: string
              claim:
                type: string
                description: NAMESPACE/NAME of the claim whose data was there.
              claimUID:
                type: string
              orderedBy:
                type: string
              requestedMethod:
                type: string
              method:
                type: string
                description: The one that ran.
              fallback:
                type: string
                description: Why that is not the requested one.
              verification:
                type: string
              start:
                type: string
              end:
                type: string
              result:
                type: string
                description: Succeeded, Failed or Interrupted.
              cause:
                type: string
                description: Of a failure or an interruption.
              sanitization:
                type: string
                description: Clear or Purge, as in NIST SP 800-88 revision 2; or None.
              sharedWithCopies:
                type: boolean
                description: A snapshot or a copy of this thin volume keeps what they had in common.
              encryption:
                type: string
              keyID:
                type: string
              keyDestroyed:
                type: boolean
              version:
                type: string
                description: Of localvol.
