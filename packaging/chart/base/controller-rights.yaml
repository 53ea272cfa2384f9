apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "${NAME}-controller"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Optional, and used only with a dynamic class: to learn which claims need the same node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list, watch, create, update]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes]
    verbs: [list, watch]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes/status]
    verbs: [patch]
  # Used only with a thin class.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [list, watch, patch]
  # Used only with erasureRetention.
  - apiGroups: [localvol.io]
    resources: [localvolumeerasures]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "${NAME}-controller"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${NAME}-controller"}
subjects:
  - {kind: ServiceAccount, name: "${NAME}-controller", namespace: "${NAMESPACE}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "${NAME}-controller"
  namespace: "${NAMESPACE}"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [localvol-controller]
    verbs: [get, update]
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "${NAME}-controller"
  namespace: "${NAMESPACE}"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "${NAME}-controller"}
subjects:
  - {kind: ServiceAccount, name: "${NAME}-controller", namespace: "${NAMESPACE}"}
