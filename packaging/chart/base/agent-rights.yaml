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
