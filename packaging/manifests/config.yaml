# Generated from discovery.yaml by `localvol manifests --only config`.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: localvol-config
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
data:
  storageClassMap: |
    localvol:
      hostDir: /mnt/localvol
  removeNodeNotReadyTaint: "true"
