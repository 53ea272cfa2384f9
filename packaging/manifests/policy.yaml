# Generated from discovery.yaml by `localvol manifests --only policy`.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - persistentvolumes
      - persistentvolumeclaims
      - persistentvolumeclaims/status
      - nodes
      - events
    - apiGroups:
      - storage.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - csistoragecapacities
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - leases
    - apiGroups:
      - localvol.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - localvolumenodes
      - localvolumenodes/status
      - localvolumeerasures
    - apiGroups:
      - snapshot.storage.k8s.io
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - volumesnapshotcontents
      - volumesnapshotcontents/status
  matchConditions:
  - name: agent
    expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:localvol:localvol' || 'localvol:nodes' in request.userInfo.?groups.orValue([]) || request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:.*localvol') && authorizer.group('localvol.io').resource('accounts').name('localvol').check('act-as-agent').allowed() && !authorizer.group('localvol.io').resource('accounts').name('localvol').check('granted-to-nobody').allowed()
  variables:
  - name: node
    expression: 'request.userInfo.username.startsWith(''localvol:node:'') ? request.userInfo.username.substring(size(''localvol:node:'')) : request.userInfo.?extra[?''authentication.kubernetes.io/node-name''][?0].orValue('''')'
  - name: kind
    expression: request.resource.resource
  - name: ofStatus
    expression: request.?subResource.orValue('') == 'status'
  - name: new
    expression: dyn(object)
  - name: old
    expression: dyn(oldObject)
  - name: versions
    expression: "[variables.old, variables.new].filter(o, o != null)"
  - name: labelled
    expression: 'variables.versions.map(o, string(o.metadata.?labels[?''localvol.io/node''].orValue(''''))).map(label, size(variables.node) <= 63 ? label == variables.node : label.startsWith(variables.node.substring(0, 46) + ''_''))'
  - name: provisioners
    expression: variables.versions.map(o, string(o.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('')))
  - name: named
    expression: "[0, size(variables.versions) - 1].map(i, variables.provisioners[i] == 'localvol.io' ? variables.versions[i].metadata.annotations[?'localvol.io/node-name'].orValue('') == variables.node : variables.provisioners[i].matches('^local-volume-provisioner-' + variables.node.replace('.', '[.]') + '(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?$'))"
  - name: ofOurKind
    expression: variables.versions.all(o, has(o.spec.local) || o.spec.?csi.?driver.orValue('') == 'localvol.io')
  - name: unchangedMetadata
    expression: "['ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k])"
  validations:
  - reason: Forbidden
    expression: variables.node != ''
    message: these credentials name no node; use a pod's own token, a token bound to a Node, or a node's certificate
  - reason: Forbidden
    expression: 'variables.kind != ''persistentvolumes'' || variables.old == null || variables.ofOurKind && (variables.old.metadata.?labels[?''localvol.io/node''].hasValue() ? variables.labelled[0] && (size(variables.node) <= 63 || variables.named[0]) : variables.named[0])'
    messageExpression: "'this PV does not belong to ' + variables.node"
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || variables.new == null || variables.ofOurKind && variables.labelled[size(variables.versions) - 1] && variables.new.metadata.?annotations[?'localvol.io/node-name'].orValue(variables.node) == variables.node && (variables.named[1] || variables.old != null && !variables.named[0])
    messageExpression: "'a PV must be local or localvol.io, and labelled and annotated for ' + variables.node"
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || variables.new == null || !has(variables.new.spec.csi) || variables.new.spec.csi.all(k, k in ['driver', 'volumeHandle', 'fsType']) && (request.operation != 'CREATE' || variables.new.spec.csi.volumeHandle.startsWith(variables.new.metadata.labels['localvol.io/node'] + ':'))
    messageExpression: "'a csi PV must have a handle of ' + variables.node + ', and no Secrets or attributes'"
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || request.operation != 'UPDATE' || variables.provisioners[0] == variables.provisioners[1] && ['claimRef', 'nodeAffinity'].all(k, variables.new.spec[?k] == variables.old.spec[?k])
    message: an agent may not change a PV's claim, affinity or provisioner
  - reason: Forbidden
    expression: 'variables.kind != ''persistentvolumes'' || request.operation != ''CREATE'' || !has(variables.new.spec.claimRef) || (has(variables.new.spec.claimRef.uid) ? variables.provisioners[0] == ''localvol.io'' : variables.new.spec.persistentVolumeReclaimPolicy == ''Retain'')'
    message: a new PV may name a claim only if it was provisioned for it, or is reserved under Retain
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || request.operation != 'CREATE' || [variables.new.spec.nodeAffinity.required.nodeSelectorTerms].all(terms, (size(terms) == 1 || false) && has(terms[0].matchExpressions) && !has(terms[0].matchFields) && terms[0].matchExpressions.all(e, e.operator == 'In' && size(e.values) == 1) && (variables.new.metadata.?labels[?'localvol.io/check-affinity'].hasValue() || terms[0].matchExpressions.exists(e, e.key == 'kubernetes.io/hostname' && e.values[0] == variables.node)))
    messageExpression: "'a new PV must be pinned to ' + variables.node + '; after giving a class a selector, install localvol again from that configuration'"
  - reason: Forbidden
    expression: variables.kind != 'nodes' || request.operation == 'UPDATE' && request.name == variables.node && variables.unchangedMetadata && ['labels', 'annotations'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) && variables.versions.all(o, o.spec.all(k, k == 'taints' || variables.new.spec[?k] == variables.old.spec[?k])) && variables.new.spec.?taints.orValue([]) == variables.old.spec.?taints.orValue([]).filter(t, t.key != 'sig-storage-local-static-provisioner/agent-not-ready')
    messageExpression: "'the agent of ' + variables.node + ' may only remove the taint sig-storage-local-static-provisioner/agent-not-ready from its own Node'"
  - reason: Forbidden
    expression: variables.kind != 'events' || variables.versions.all(e, e.?source.?host.orValue('') == variables.node)
    messageExpression: "'the agent of ' + variables.node + ' may write only Events from its own node'"
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumeclaims' || variables.ofStatus || request.operation == 'UPDATE' && variables.labelled[0] && variables.old.metadata.?annotations[?'volume.kubernetes.io/selected-node'].orValue('') == variables.node && variables.unchangedMetadata && variables.new.spec == variables.old.spec && ['labels', 'annotations'].all(part, variables.versions.all(o, o.metadata[?part].orValue(dyn({})).all(k, variables.new.metadata[?part][?k] == variables.old.metadata[?part][?k] || k in ['localvol.io/node', 'volume.kubernetes.io/selected-node'] && !variables.new.metadata[?part][?k].hasValue())))
    messageExpression: "'the agent of ' + variables.node + ' may only hand its own claims back to the scheduler'"
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumeclaims' || !variables.ofStatus || variables.labelled[0] && (size(variables.node) <= 63 || variables.old.metadata.?annotations[?'volume.kubernetes.io/selected-node'].orValue('') == variables.node) && variables.old.status.?phase.orValue('') == 'Bound' && variables.unchangedMetadata && ['labels', 'annotations'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) && variables.versions.all(o, o.status.all(k, variables.new.status[?k] == variables.old.status[?k] || k == 'conditions' && [variables.versions.map(v, v.status.?conditions.orValue([]).filter(c, !(c.type in ['Resizing', 'ControllerResizeError', 'FileSystemResizePending'])))].all(rest, rest[0] == rest[1]) || k == 'allocatedResourceStatuses' && variables.new.status[?k].orValue(dyn({})).all(name, name == 'storage') || k == 'capacity' && variables.new.status[?k].orValue(dyn({})).map(name, name) == ['storage'] && !quantity(variables.new.status.capacity.storage).isLessThan(quantity(variables.old.status.?capacity.?storage.orValue('0'))) || k == 'allocatedResources' && variables.new.status[?k] == variables.old.spec.resources.?requests))
    messageExpression: "'the agent of ' + variables.node + ' may only report the growth of its own claims'"
  - reason: Forbidden
    expression: variables.kind != 'csistoragecapacities' || variables.labelled.all(own, own) && variables.versions.all(o, o.metadata.?ownerReferences.orValue([]).map(r, r.kind + '/' + r.name) == ['Node/' + variables.node])
    messageExpression: "'the agent of ' + variables.node + ' may write only capacity that is labelled for and owned by its Node'"
  - reason: Forbidden
    expression: variables.kind != 'csistoragecapacities' || variables.new == null || !has(variables.new.nodeTopology.matchExpressions) && has(variables.new.nodeTopology.matchLabels) && (variables.new.metadata.?labels[?'localvol.io/check-affinity'].hasValue() || request.operation == 'UPDATE' || variables.new.nodeTopology.matchLabels[?'kubernetes.io/hostname'].orValue('') == variables.node)
    messageExpression: "'capacity must be for ' + variables.node + ' alone'"
  - reason: Forbidden
    expression: variables.kind != 'leases' || variables.labelled.all(own, own) && variables.versions.all(o, o.metadata.name == variables.node && o.metadata.name != 'localvol-controller')
    messageExpression: "'the agent of ' + variables.node + ' may write only the Lease of that name'"
  - reason: Forbidden
    expression: 'variables.kind != ''localvolumenodes'' || request.operation != ''DELETE'' && request.name == variables.node && (request.operation == ''CREATE'' ? variables.new.?spec.orValue(dyn({})).all(k, size(variables.new.spec[k]) == 0) : variables.new.?spec == variables.old.?spec)'
    messageExpression: "'the agent of ' + variables.node + ' may write only the status of its own LocalVolumeNode'"
  - reason: Forbidden
    expression: variables.kind != 'volumesnapshotcontents' || variables.labelled.all(own, own) && variables.old.spec.driver == 'localvol.io' && variables.new.spec == variables.old.spec && ['labels', 'ownerReferences'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) && variables.versions.all(o, o.metadata.?annotations.orValue(dyn({})).all(k, k == 'localvol.io/deleting' || variables.new.metadata.?annotations[?k] == variables.old.metadata.?annotations[?k])) && (variables.unchangedMetadata || has(variables.old.metadata.deletionTimestamp) && variables.new.metadata.?finalizers.orValue([]) == variables.old.metadata.?finalizers.orValue([]).filter(f, f != 'snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection'))
    messageExpression: "'the agent of ' + variables.node + ' may only report on its own VolumeSnapshotContents, and let them go'"
  - reason: Forbidden
    expression: variables.kind != 'localvolumeerasures' || request.operation == 'CREATE' && variables.labelled[0] && variables.new.spec.node == variables.node && variables.new.spec.id == variables.new.metadata.name && !has(variables.new.metadata.ownerReferences) && !has(variables.new.metadata.finalizers)
    messageExpression: "'the agent of ' + variables.node + ' may only add records of its own erasures, with no owner or finalizer'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  policyName: localvol
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localvol-affinity
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: v1
    kind: Node
  matchConstraints:
    objectSelector:
      matchExpressions:
      - key: localvol.io/check-affinity
        operator: Exists
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - persistentvolumes
    - apiGroups:
      - storage.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - csistoragecapacities
  matchConditions:
  - name: agent
    expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:localvol:localvol' || 'localvol:nodes' in request.userInfo.?groups.orValue([]) || request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:.*localvol') && authorizer.group('localvol.io').resource('accounts').name('localvol').check('act-as-agent').allowed() && !authorizer.group('localvol.io').resource('accounts').name('localvol').check('granted-to-nobody').allowed()
  - name: another-node
    expression: request.userInfo.?username.orValue('') != 'localvol:node:' + params.metadata.name && request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('') != params.metadata.name
  validations:
  - reason: Forbidden
    expression: 'request.resource.resource == ''persistentvolumes'' ? dyn(object).spec.nodeAffinity.required.nodeSelectorTerms[0].?matchExpressions.orValue([]).exists(e, !has(e.values) || params.metadata.?labels[?e.key] != optional.of(e.values[0])) : dyn(object).?nodeTopology.?matchLabels.orValue(dyn({})).exists(k, params.metadata.?labels[?k] != dyn(object).nodeTopology.matchLabels[?k])'
    messageExpression: "'these labels also select the Node ' + params.metadata.name + '; topologyKeys must single out one node'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localvol-affinity
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  policyName: localvol-affinity
  paramRef:
    selector: {}
    parameterNotFoundAction: Deny
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: localvol-controller
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - persistentvolumeclaims
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      - DELETE
      resources:
      - persistentvolumes
    - apiGroups:
      - storage.k8s.io
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - csidrivers
      - storageclasses
    - apiGroups:
      - storage.k8s.io
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - csistoragecapacities
    - apiGroups:
      - localvol.io
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - localvolumenodes/status
    - apiGroups:
      - snapshot.storage.k8s.io
      apiVersions:
      - "*"
      operations:
      - UPDATE
      resources:
      - volumesnapshotcontents
  matchConditions:
  - name: controller
    expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:localvol:localvol-controller'
  variables:
  - name: kind
    expression: request.resource.resource
  - name: new
    expression: dyn(object)
  - name: old
    expression: dyn(oldObject)
  - name: versions
    expression: "[variables.old, variables.new].filter(o, o != null)"
  validations:
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumeclaims' || variables.new.spec == variables.old.spec && ['ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) && variables.versions.all(o, o.metadata.?labels.orValue(dyn({})).all(k, k == 'localvol.io/node' || variables.new.metadata.?labels[?k] == variables.old.metadata.?labels[?k]) && o.metadata.?annotations.orValue(dyn({})).all(k, variables.new.metadata.?annotations[?k] == variables.old.metadata.?annotations[?k] || k == 'localvol.io/companions' || k == 'volume.kubernetes.io/selected-node' && !variables.new.metadata.?annotations[?k].hasValue() && variables.old.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('') == 'localvol.io' || k == 'volume.kubernetes.io/selected-node' && variables.new.metadata.?annotations[?k].hasValue() && (has(variables.old.spec.dataSource) || has(variables.old.spec.dataSourceRef)) && variables.old.spec.?volumeName.orValue('') == '' && variables.old.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('localvol.io') == 'localvol.io'))
    message: the controller may change only a claim's label localvol.io/node and its companions, and hand a claim of localvol's back to the scheduler, or select the node for a copy
  - reason: Forbidden
    expression: variables.kind != 'volumesnapshotcontents' || variables.old.spec.driver == 'localvol.io' && variables.new.spec == variables.old.spec && ['annotations', 'ownerReferences'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) && variables.versions.all(o, o.metadata.?labels.orValue(dyn({})).all(k, variables.new.metadata.?labels[?k] == variables.old.metadata.?labels[?k] || k == 'localvol.io/node' && !variables.old.metadata.?labels[?k].hasValue())) && (variables.new.metadata.?finalizers == variables.old.metadata.?finalizers || has(variables.old.metadata.deletionTimestamp) && variables.new.metadata.?finalizers.orValue([]) == variables.old.metadata.?finalizers.orValue([]).filter(f, f != 'snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection'))
    message: the controller may only label a VolumeSnapshotContent of localvol's once, and let one go that is being deleted
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || (has(variables.old.spec.local) || variables.old.spec.?csi.?driver.orValue('') == 'localvol.io') && (variables.new != null || variables.old.spec.persistentVolumeReclaimPolicy == 'Retain' || !variables.old.spec.?claimRef.?uid.hasValue())
    message: the controller may write only local PVs and those of localvol.io, and delete a claimed one only under Retain
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || variables.new == null || variables.new.spec.persistentVolumeReclaimPolicy in ['Retain', string(variables.old.spec.persistentVolumeReclaimPolicy)] && ['labels', 'ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k]) && variables.versions.all(o, o.spec.all(k, k == 'persistentVolumeReclaimPolicy' || variables.new.spec[?k] == variables.old.spec[?k]) && o.metadata.?annotations.orValue(dyn({})).all(k, k in ['localvol.io/cleanup', 'localvol.io/shared-with'] || variables.new.metadata.?annotations[?k] == variables.old.metadata.?annotations[?k]))
    message: the controller may only set a PV to Retain, mark it for cleanup, and name the PVs that share its storage
  - reason: Forbidden
    expression: variables.kind != 'persistentvolumes' || variables.new == null || [variables.versions.map(o, string(o.metadata.?annotations[?'localvol.io/shared-with'].orValue('')))].all(lists, lists[0] == lists[1] || variables.old.metadata.?labels[?'localvol.io/node'].hasValue() && (lists[1] == '' || size(lists[1]) <= 25400 && lists[1].matches('^[a-z0-9][-.a-z0-9]*(,[a-z0-9][-.a-z0-9]*)*$') && size(lists[1].split(',')) <= 100))
    message: localvol.io/shared-with is for localvol's own PVs, and holds the names of 100 PVs at most
  - reason: Forbidden
    expression: variables.kind != 'storageclasses' || variables.versions.all(o, o.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'localvol')
    message: the controller may write only the StorageClasses that it manages
  - reason: Forbidden
    expression: variables.kind != 'csistoragecapacities' || ['capacity', 'maximumVolumeSize'].all(k, variables.new[?k].orValue('') == '0') && ['labels', 'ownerReferences', 'finalizers'].all(k, variables.new.metadata[?k] == variables.old.metadata[?k])
    message: the controller may only set a node's capacity to zero
  - reason: Forbidden
    expression: variables.kind != 'localvolumenodes' || variables.new.?status.?ready.orValue(true) == false && variables.versions.all(o, o.?status.orValue(dyn({})).all(k, k in ['ready', 'problems', 'agentDown', 'lastSeen'] || variables.new.?status[?k] == variables.old.?status[?k]))
    message: the controller may only mark an agent as down
  - reason: Forbidden
    expression: variables.kind != 'csidrivers' || request.name == 'localvol.io'
    message: the controller may write only the CSIDriver localvol.io
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: localvol-controller
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  policyName: localvol-controller
  validationActions:
  - Deny
