apiVersion: v1
kind: ServiceAccount
metadata:
  name: "${ACCOUNT}"
  namespace: "${NAMESPACE}"
