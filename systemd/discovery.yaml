# Which storage localvol offers on this node; see localvol-discovery.yaml(5).
# "localvol scan --config FILE" shows what a file would select, and writes nothing.
# The agent picks up a saved change by itself.

# This selects nothing. Replace it with classes such as those below.
storageClassMap: {}

#storageClassMap:
#  # Each mount point in a directory, and each link there to a block device.
#  fast-disks:
#    hostDir: /mnt/fast-disks
#    volumeMode: Filesystem
#    fsType: xfs
#
#  # Each blank, unused disk that matches.
#  nvme:
#    deviceSelector:
#      paths: ["/dev/disk/by-id/nvme-*"]
#      minSize: 100Gi
#    volumeMode: Block
#    wipe: Zero
