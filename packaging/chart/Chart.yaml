apiVersion: v2
name: localvol
description: Turns a node's disks and mount points into local PersistentVolumes, and wipes them on release
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [storage, local, volume]
