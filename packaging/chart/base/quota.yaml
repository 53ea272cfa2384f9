# Some clusters, GKE among them, admit critical pods outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: "${NAME}"
  namespace: "${NAMESPACE}"
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
