# The controller runs on some node too, and that node can take its token. So none of its writes may start a wipe.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "${NAME}-controller"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [persistentvolumes]}
      - apiGroups: [storage.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [csidrivers, storageclasses]
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [csistoragecapacities]}
      - {apiGroups: [localvol.io], apiVersions: ["*"], operations: [UPDATE], resources: [localvolumenodes/status]}
      - {apiGroups: [snapshot.storage.k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [volumesnapshotcontents]}
  matchConditions:
    - name: controller
      expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:${NAMESPACE}:${NAME}-controller'
  variables:
    - {name: kind, expression: request.resource.resource}
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: versions
      expression: "[variables.old, variables.new].filter(o, o != null)"
  validations:
    # An owner that does not exist would have Kubernetes delete the claim.
    - reason: Forbidden
      expression: >-
        variables.kind != 'persistentvolumeclaims' || variables.new.spec == variables.old.spec &&
        ['ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) &&
        variables.versions.all(o, o.metadata.?labels.orValue(dyn({})).all(k,
        k == 'localvol.io/node' || variables.new.metadata.?labels[?k] == variables.old.metadata.?labels[?k]) &&
        o.metadata.?annotations.orValue(dyn({})).all(k,
        variables.new.metadata.?annotations[?k] == variables.old.metadata.?annotations[?k] ||
        k == 'localvol.io/companions' ||
        k == 'volume.kubernetes.io/selected-node' && !variables.new.metadata.?annotations[?k].hasValue() &&
        variables.old.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('') == 'localvol.io' ||
        k == 'volume.kubernetes.io/selected-node' && variables.new.metadata.?annotations[?k].hasValue() &&
        (has(variables.old.spec.dataSource) || has(variables.old.spec.dataSourceRef)) &&
        variables.old.spec.?volumeName.orValue('') == '' &&
        variables.old.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('localvol.io') == 'localvol.io'))
      message: >-
        the controller may change only a claim's label localvol.io/node and its companions, and hand a claim of localvol's back to the scheduler,
        or select the node for a copy
    - reason: Forbidden
      expression: >-
        variables.kind != 'volumesnapshotcontents' || variables.old.spec.driver == 'localvol.io' &&
        variables.new.spec == variables.old.spec &&
        ['annotations', 'ownerReferences'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) &&
        variables.versions.all(o, o.metadata.?labels.orValue(dyn({})).all(k,
        variables.new.metadata.?labels[?k] == variables.old.metadata.?labels[?k] ||
        k == 'localvol.io/node' && !variables.old.metadata.?labels[?k].hasValue())) &&
        (variables.new.metadata.?finalizers == variables.old.metadata.?finalizers || has(variables.old.metadata.deletionTimestamp) &&
        variables.new.metadata.?finalizers.orValue([]) == variables.old.metadata.?finalizers.orValue([]).filter(f,
        f != 'snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection'))
      message: the controller may only label a VolumeSnapshotContent of localvol's once, and let one go that is being deleted
    - reason: Forbidden
      expression: >-
        variables.kind != 'persistentvolumes' ||
        (has(variables.old.spec.local) || variables.old.spec.?csi.?driver.orValue('') == 'localvol.io') &&
        (variables.new != null || variables.old.spec.persistentVolumeReclaimPolicy == 'Retain' ||
        !variables.old.spec.?claimRef.?uid.hasValue())
      message: the controller may write only local PVs and those of localvol.io, and delete a claimed one only under Retain
    - reason: Forbidden
      expression: >-
        variables.kind != 'persistentvolumes' || variables.new == null ||
        variables.new.spec.persistentVolumeReclaimPolicy in ['Retain', string(variables.old.spec.persistentVolumeReclaimPolicy)] &&
        ['labels', 'ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) &&
        variables.versions.all(o,
        o.spec.all(k, k == 'persistentVolumeReclaimPolicy' || variables.new.spec[?k] == variables.old.spec[?k]) &&
        o.metadata.?annotations.orValue(dyn({})).all(k,
        k in ['localvol.io/cleanup', 'localvol.io/shared-with'] ||
        variables.new.metadata.?annotations[?k] == variables.old.metadata.?annotations[?k]))
      message: the controller may only set a PV to Retain, mark it for cleanup, and name the PVs that share its storage
    # An agent reads each of these PVs by name.
    - reason: Forbidden
      expression: >-
        variables.kind != 'persistentvolumes' || variables.new == null ||
        [variables.versions.map(o, string(o.metadata.?annotations[?'localvol.io/shared-with'].orValue('')))].all(lists,
        lists[0] == lists[1] || variables.old.metadata.?labels[?'localvol.io/node'].hasValue() &&
        (lists[1] == '' || size(lists[1]) <= 25400 && lists[1].matches('^[a-z0-9][-.a-z0-9]*(,[a-z0-9][-.a-z0-9]*)*$') &&
        size(lists[1].split(',')) <= 100))
      message: localvol.io/shared-with is for localvol's own PVs, and holds the names of 100 PVs at most
    - reason: Forbidden
      expression: >-
        variables.kind != 'storageclasses' ||
        variables.versions.all(o, o.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'localvol')
      message: the controller may write only the StorageClasses that it manages
    - reason: Forbidden
      expression: >-
        variables.kind != 'csistoragecapacities' ||
        ['capacity', 'maximumVolumeSize'].all(k, variables.new[?k].orValue('') == '0') &&
        ['labels', 'ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k])
      message: the controller may only set a node's capacity to zero
    - reason: Forbidden
      expression: >-
        variables.kind != 'localvolumenodes' || variables.new.?status.?ready.orValue(true) == false &&
        variables.versions.all(o, o.?status.orValue(dyn({})).all(k,
        k in ['ready', 'problems', 'agentDown', 'lastSeen'] || variables.new.?status[?k] == variables.old.?status[?k]))
      message: the controller may only mark an agent as down
    - reason: Forbidden
      expression: variables.kind != 'csidrivers' || request.name == 'localvol.io'
      message: the controller may write only the CSIDriver localvol.io
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "${NAME}-controller"
spec:
  policyName: "${NAME}-controller"
  validationActions: [Deny]
