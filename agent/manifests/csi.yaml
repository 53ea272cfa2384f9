# What the agent's pod gains when a class has `provisioning: Thin`. A test holds the chart's DaemonSet to this.
annotations:
  kubectl.kubernetes.io/default-container: localvol
container:
  name: csi
  image: "${IMAGE}"
  command: [/usr/bin/localvol, csi, "--kubelet-dir=${KUBELET_DIR}"]
  env:
    - name: MY_NODE_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  securityContext: {privileged: true}
  terminationMessagePolicy: FallbackToLogsOnError
  resources:
    requests: {cpu: 5m, memory: 16Mi}
  volumeMounts:
    - {name: localvol-kubelet, mountPath: "${KUBELET_DIR}", mountPropagation: Bidirectional}
    - {name: provisioner-dev, mountPath: /dev}
    # Kubernetes gives no token to a container that has a mount of its own here.
    - {name: localvol-no-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
volumes:
  - name: localvol-kubelet
    hostPath: {path: "${KUBELET_DIR}", type: Directory}
  - name: localvol-no-token
    emptyDir: {}
