apiVersion: v1
kind: Namespace
metadata:
  name: "${NAMESPACE}"
  labels:
    pod-security.kubernetes.io/enforce: privileged
