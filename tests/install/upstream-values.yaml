# Every value that upstream's chart reads, but for the two that ours refuses: its image, and enableWindows.
nameOverride: short
fullnameOverride: full
rbac: {create: true, extraRules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]}
serviceAccount: {create: true, name: account}
setPVOwnerRef: true
useJobForCleaning: true
useNodeNameOnly: true
minResyncPeriod: 7m0s
removeNodeNotReadyTaint: true
provisionerNotReadyNodeTaintKey: example.com/wait
nodeLabels: [zone]
labelsForPV: {generation: 2}
classes:
  - name: plain
    hostDir: /mnt/plain
    allowedTopologies:
    blockCleanerCommand:
    storageClass: true
  - name: rich
    hostDir: /mnt/rich
    mountDir: /disks
    volumeMode: Filesystem
    accessMode: ReadWriteOncePod
    fsType: xfs
    namePattern: "ssd-*"
    blockCleanerCommand: [/scripts/shred.sh, "2"]
    selector: [{matchExpressions: [{key: rack, operator: Exists}]}]
    allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
    storageClass: {reclaimPolicy: Retain, isDefaultClass: true, provisioner: example.com/none}
  - name: templated
    hostDir: /mnt/templated
    allowedTopologies: "[{matchLabelExpressions: [{key: release, values: [{{ .Release.Name }}]}]}]"
    storageClass: true
additionalVolumes: [{name: extra, emptyDir: {}}]
additionalVolumeMounts: [{name: extra, mountPath: /extra}]
initContainers: [{name: prepare, image: none, volumeMounts: [{name: rich, mountPath: /disks}]}]
mountDevVolume: true
enableWindows: false
nodeSelectorWindows: {}
podAnnotations: {note: kept}
podLabels: {team: db}
imagePullPolicy: Always
imagePullSecrets: [{name: pull}]
priorityClassName: important
nodeSelector: {pool: db}
tolerations: [{key: db, operator: Exists}]
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
resources: {limits: {memory: 512Mi}}
securityContext: {runAsUser: 0}
privileged: true
hostPID: true
kubeConfigEnv: /extra/kubeconfig
livenessProbe: {tcpSocket: {port: metrics}, periodSeconds: 60}
readinessProbe: {}
startupProbe: {tcpSocket: {port: metrics}}
updateStrategy: {type: OnDelete}
serviceMonitor: {enabled: true, interval: 20s, namespace: watchers, additionalLabels: {release: 7}, relabelings: [{targetLabel: a}]}
