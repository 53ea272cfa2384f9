# Generated from discovery.yaml by `localvol manifests --only access`.
---
apiVersion: v1
kind: Namespace
metadata:
  name: localvol
  labels:
    pod-security.kubernetes.io/enforce: privileged
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: localvol
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: localvol-controller
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol-controller
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  verbs:
  - list
  - watch
  - create
  - update
- apiGroups:
  - localvol.io
  resources:
  - localvolumenodes
  verbs:
  - list
  - watch
- apiGroups:
  - localvol.io
  resources:
  - localvolumenodes/status
  verbs:
  - patch
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshots
  verbs:
  - list
  - watch
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshotcontents
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - localvol.io
  resources:
  - localvolumeerasures
  verbs:
  - list
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localvol-controller
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: localvol-controller
subjects:
- kind: ServiceAccount
  name: localvol-controller
  namespace: localvol
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localvol-controller
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - localvol-controller
  verbs:
  - get
  - update
- apiGroups:
  - storage.k8s.io
  resources:
  - csistoragecapacities
  verbs:
  - list
  - watch
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localvol-controller
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: localvol-controller
subjects:
- kind: ServiceAccount
  name: localvol-controller
  namespace: localvol
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - localvol.io
  resources:
  - accounts
  resourceNames:
  - localvol
  verbs:
  - act-as-agent
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  verbs:
  - list
  - watch
- apiGroups:
  - localvol.io
  resources:
  - localvolumenodes
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - localvol.io
  resources:
  - localvolumenodes/status
  verbs:
  - update
- apiGroups:
  - localvol.io
  resources:
  - localvolumeerasures
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims/status
  verbs:
  - patch
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshots
  verbs:
  - list
  - watch
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshotcontents
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshotcontents/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: localvol
subjects:
- kind: ServiceAccount
  name: localvol
  namespace: localvol
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: localvol:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: localvol
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
- apiGroups:
  - storage.k8s.io
  resources:
  - csistoragecapacities
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: localvol
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: localvol
subjects:
- kind: ServiceAccount
  name: localvol
  namespace: localvol
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: localvol:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol-viewer
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - localvol.io
  resources:
  - localvolumenodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - localvol.io
  resources:
  - localvolumeerasures
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - nodes
  - persistentvolumes
  - persistentvolumeclaims
  verbs:
  - get
  - list
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  - csidrivers
  - csistoragecapacities
  verbs:
  - get
  - list
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshots
  - volumesnapshotcontents
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol-operator
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - localvol.io
  resources:
  - localvolumenodes
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - localvol.io
  resources:
  - localvolumeerasures
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - nodes
  - persistentvolumes
  - persistentvolumeclaims
  verbs:
  - get
  - list
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  - csidrivers
  - csistoragecapacities
  verbs:
  - get
  - list
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
- apiGroups:
  - snapshot.storage.k8s.io
  resources:
  - volumesnapshots
  - volumesnapshotcontents
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: localvol-taint
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: localvol-taint
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: localvol-taint
subjects:
- kind: ServiceAccount
  name: localvol
  namespace: localvol
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: localvol:nodes
