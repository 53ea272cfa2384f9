# For people who use `kubectl localvol`. Nobody is bound to them. Pods and their Events are left to each user's own
# rights in a namespace, since a pod's spec may hold secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "${NAME}-viewer"
rules:
  - {apiGroups: [localvol.io], resources: [localvolumenodes], verbs: [get, list, watch]}
  - {apiGroups: [localvol.io], resources: [localvolumeerasures], verbs: [get, list]}
  - {apiGroups: [""], resources: [nodes, persistentvolumes, persistentvolumeclaims], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csidrivers, csistoragecapacities], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots, volumesnapshotcontents], verbs: [get, list]}
---
# An operator can erase, or give to any claim, every volume that no claim has.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "${NAME}-operator"
rules:
  - {apiGroups: [localvol.io], resources: [localvolumenodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [localvol.io], resources: [localvolumeerasures], verbs: [get, list]}
  - {apiGroups: [""], resources: [nodes, persistentvolumes, persistentvolumeclaims], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csidrivers, csistoragecapacities], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots, volumesnapshotcontents], verbs: [get, list]}
