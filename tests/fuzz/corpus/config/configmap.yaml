---
apiVersion: v1
kind: ConfigMap
data:
  useNodeNameOnly: "yes"
  storageClassMap: |
    a: &base {hostDir: /mnt/a/, wipeRateLimit: 1.5 GiB/s}
    b:
      <<: *base
      blockCleanerCommand: [/scripts/shred.sh, 2]
