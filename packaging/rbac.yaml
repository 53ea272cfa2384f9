# All that the node agent may do. The end-to-end tests run it under this account.
apiVersion: v1
kind: Namespace
metadata:
  name: localvol
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: localvol
  namespace: localvol
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch] # patch removes the start-up taint
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The rest is optional: capacity and inventory.
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list, watch]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes]
    verbs: [list, watch, create]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: localvol
subjects:
  - kind: ServiceAccount
    name: localvol
    namespace: localvol
---
# Used only with useJobForCleaning, to wait for a cleaning Job that upstream left running.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localvol
  namespace: localvol
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localvol
  namespace: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: localvol
subjects:
  - kind: ServiceAccount
    name: localvol
    namespace: localvol
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: localvol-controller
  namespace: localvol
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol-controller
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumes, nodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list, watch, create, update]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localvol-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: localvol-controller}
subjects:
  - {kind: ServiceAccount, name: localvol-controller, namespace: localvol}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localvol-controller
  namespace: localvol
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localvol-controller
  namespace: localvol
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: localvol-controller}
subjects:
  - {kind: ServiceAccount, name: localvol-controller, namespace: localvol}
