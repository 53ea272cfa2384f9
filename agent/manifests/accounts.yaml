apiVersion: v1
kind: ServiceAccount
metadata:
  name: "${ACCOUNT}"
  namespace: "${NAMESPACE}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "${NAME}-controller"
  namespace: "${NAMESPACE}"
