# Only with nodeCleanup.deleteClaims. No policy can narrow it, since a claim does not show its PV's reclaim policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "${NAME}-cleanup"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "${NAME}-cleanup"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${NAME}-cleanup"}
subjects:
  - {kind: ServiceAccount, name: "${NAME}-controller", namespace: "${NAMESPACE}"}
