# Needed only with erasureRetention. docs/operating/erasures.md describes the fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localvolumeerasures.localvol.io
  # The records outlast `helm uninstall`.
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: localvol.io
  scope: Cluster
  names: {kind: LocalVolumeErasure, plural: localvolumeerasures, singular: localvolumeerasure, shortNames: [lve]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .spec.node}
        - {name: Serial, type: string, jsonPath: .spec.serial}
        - {name: Claim, type: string, jsonPath: .spec.claim}
        - {name: Method, type: string, jsonPath: .spec.method}
        - {name: Result, type: string, jsonPath: .spec.result}
        - {name: Sanitization, type: string, jsonPath: .spec.sanitization}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: The record of one run of a wipe, as the node's localvol agent has it in its log.
          required: [spec]
          properties:
            spec:
              type: object
              required: [id, node, result]
              x-kubernetes-validations: [{rule: self == oldSelf, message: the record of an erasure cannot be changed}]
              properties:
                id: {type: string}
                node: {type: string}
                model: {type: string}
                serial: {type: string}
                disks:
                  type: array
                  description: For a volume that lies on several.
                  maxItems: 1024
                  items: {type: object, properties: {model: {type: string}, serial: {type: string}}}
                identity: {type: string}
                path: {type: string}
                bytes: {type: integer, format: int64}
                pv: {type: string}
                claim: {type: string, description: NAMESPACE/NAME of the claim whose data was there.}
                claimUID: {type: string}
                orderedBy: {type: string}
                requestedMethod: {type: string}
                method: {type: string, description: The one that ran.}
                fallback: {type: string, description: Why that is not the requested one.}
                verification: {type: string}
                start: {type: string}
                end: {type: string}
                result: {type: string, description: "Succeeded, Failed or Interrupted."}
                cause: {type: string, description: Of a failure or an interruption.}
                sanitization: {type: string, description: "Clear or Purge, as in NIST SP 800-88 revision 2; or None."}
                sharedWithCopies: {type: boolean, description: A snapshot or a copy of this thin volume keeps what they had in common.}
                encryption: {type: string}
                keyID: {type: string}
                keyDestroyed: {type: boolean}
                version: {type: string, description: Of localvol.}
