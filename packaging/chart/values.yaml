# The values of the chart local-static-provisioner keep their meaning. See docs/getting-started/install-kubernetes.md.

# What to offer. Each item is a `name` and the keys of a class (docs/reference/configuration.md), and may ask for a StorageClass.
classes: []
# - name: fast-disks
#   hostDir: /mnt/fast-disks
#   storageClass: true    # or {reclaimPolicy, isDefaultClass, allowVolumeExpansion, provisioner, mountOptions, parameters,
#                         #     labels, annotations}
#   allowedTopologies: []

# Every top-level key of the configuration is a value too, so a configuration file is a values file.
# topologyKeys: [kubernetes.io/hostname]
# labelsForPV: {tier: gold}
# removeNodeNotReadyTaint: true

nameOverride: ""
fullnameOverride: ""

image: localvol:{{ .Chart.AppVersion }}
imagePullPolicy: ""
imagePullSecrets: []

rbac:
  create: true
  extraRules: []          # for init containers
serviceAccount:
  create: true
  name: ""

# Confines each agent to its own node's objects. `auto` installs it on Kubernetes 1.30 and later.
admissionPolicy:
  enabled: auto

# Lets the accounts use the security context constraints that their pods need. `auto` does so if the cluster has those.
openshift:
  enabled: auto

# The definitions of LocalVolumeNode and LocalVolumeErasure, unless the cluster has them from elsewhere.
crd:
  create: true

# Set this when Helm runs `localvol manifests --patch-stdin` as its post-renderer. Without one, customizeComponents
# cannot patch the chart's own objects, and the chart refuses such a patch.
postRenderer: false

# The ledger, and the links of selected disks. PVs point into it, so never change it on a node that has PVs.
stateDir: /var/lib/localvol

# For classes with `provisioning: Thin`, which add the container `csi` to the agent's pod. See docs/operating/csi.md.
kubeletDir: /var/lib/kubelet
csi:
  resources:
    requests: {cpu: 5m, memory: 16Mi}

# For classes with `encryption: PerVolume`. keyDirectory is on the node, and the data is lost with it.
# keyDirectory: /var/lib/localvol/keys
# masterKeyFile: /etc/localvol/master/key

# The Secret that is mounted at the directory of masterKeyFile. "" means FULLNAME-master-key, and false mounts none.
masterKeySecret: ""

priorityClassName: system-node-critical
resources:
  requests: {cpu: 10m, memory: 32Mi}
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 1}

privileged: true
securityContext: {}
hostPID: false
hostNetwork: false
mountDevVolume: true
extraArgs: []
extraEnv: []
initContainers: []
additionalVolumes: []
additionalVolumeMounts: []

# null removes a probe.
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  initialDelaySeconds: 10
  periodSeconds: 30
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /ready, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
startupProbe: {}

# Needed for volumes on demand, capacity, managed StorageClasses and cleanup; static volumes work without it.
controller:
  enabled: true
  replicas: 1
  port: 8080              # with hostNetwork, the agent has this one
  priorityClassName: ""
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  hostNetwork: false
  extraArgs: []
  extraEnv: []

# Has the Prometheus operator scrape the agents, and through a PodMonitor the controller.
serviceMonitor:
  enabled: false
  interval: 10s
  namespace: ""
  additionalLabels: {}
  relabelings: []

prometheusRule:
  enabled: false
  namespace: ""
  additionalLabels: {}
  disabled: []            # names of alerts
  runbookBase: ""         # where you serve the manual; it goes before each link's docs/...
