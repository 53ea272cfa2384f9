# What an agent may do. The group is for agents on hosts, which have certificates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "${NAME}"
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Allows nothing. The admission policy knows the account by it, if that was moved or renamed.
  - apiGroups: [localvol.io]
    resources: [accounts]
    resourceNames: ["${NAME}"]
    verbs: [act-as-agent]
  # The rest is optional: capacity, inventory, erasures and volumes on demand.
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list, watch]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes]
    verbs: [list, watch, create]
  - apiGroups: [localvol.io]
    resources: [localvolumenodes/status]
    verbs: [update]
  - apiGroups: [localvol.io]
    resources: [localvolumeerasures]
    verbs: [create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  # Used only with a thin class.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [list, watch, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "${NAME}"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${NAME}"}
subjects:
  - {kind: ServiceAccount, name: "${ACCOUNT}", namespace: "${NAMESPACE}"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "${NAME}:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "${NAME}"
  namespace: "${NAMESPACE}"
rules:
  # With useJobForCleaning, to wait for a Job that upstream left running.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch, create, update, delete]
  # Its own, to show that it runs. A takeover reads the old node's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "${NAME}"
  namespace: "${NAMESPACE}"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "${NAME}"}
subjects:
  - {kind: ServiceAccount, name: "${ACCOUNT}", namespace: "${NAMESPACE}"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "${NAME}:nodes"}
