apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
cgroupDriver: systemd
resolvConf: ""
failSwapOn: false
makeIPTablesUtilChains: false
# Housekeeping would eat the emulated processors.
localStorageCapacityIsolation: false
evictionHard: {memory.available: 10Mi}
imageGCHighThresholdPercent: 100
runtimeRequestTimeout: 10m
