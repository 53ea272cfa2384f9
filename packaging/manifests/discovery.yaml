# The configuration that the manifests beside it install. For another, use `localvol manifests`.
storageClassMap:
  localvol:
    hostDir: /mnt/localvol
removeNodeNotReadyTaint: true
