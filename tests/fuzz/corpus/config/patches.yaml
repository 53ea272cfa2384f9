storageClassMap:
  fast: {hostDir: /mnt/fast}
customizeComponents:
  patches:
    - {resourceType: PersistentVolume, resourceName: "*", type: merge, patch: '{"metadata":{"labels":{"backup":"no"}}}'}
    - resourceType: DaemonSet
      resourceName: localvol
      type: strategic
      patch:
        spec:
          template:
            spec:
              containers:
                - {name: localvol, livenessProbe: null, resources: {limits: {memory: 256Mi}}}
