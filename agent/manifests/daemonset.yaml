# installation.c adds what the configuration calls for. A test holds the chart's DaemonSet to this one.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "${NAME}"
  namespace: "${NAMESPACE}"
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: "${NAME}"
      app.kubernetes.io/instance: "${NAME}"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: "${ACCOUNT}"
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: localvol
          image: "${IMAGE}"
          env:
            - name: MY_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: MY_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
          securityContext: {privileged: true}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 10
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - {name: provisioner-config, mountPath: /etc/provisioner/config, readOnly: true}
            - {name: localvol-state, mountPath: "${STATE_DIR}"}
            - {name: localvol-proc, mountPath: /host/proc, readOnly: true, mountPropagation: HostToContainer}
            - {name: localvol-udev, mountPath: /run/udev, readOnly: true}
            - {name: provisioner-dev, mountPath: /dev}
      volumes:
        - name: provisioner-config
          configMap: {name: "${NAME}-config"}
        - name: localvol-state
          hostPath: {path: "${STATE_DIR}", type: DirectoryOrCreate}
        - name: localvol-proc
          hostPath: {path: /proc, type: Directory}
        - name: localvol-udev
          hostPath: {path: /run/udev, type: DirectoryOrCreate}
        - name: provisioner-dev
          hostPath: {path: /dev, type: Directory}
