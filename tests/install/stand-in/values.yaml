image: example.invalid/local-volume-provisioner:v2.9.0
classes: [{name: fast-disks, hostDir: /mnt/fast-disks}]
nodeSelector: {}
