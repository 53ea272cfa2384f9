# Only with removeNodeNotReadyTaint. The policy narrows it to that one taint on the agent's own Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "${NAME}-taint"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "${NAME}-taint"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${NAME}-taint"}
subjects:
  - {kind: ServiceAccount, name: "${ACCOUNT}", namespace: "${NAMESPACE}"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "${NAME}:nodes"}
