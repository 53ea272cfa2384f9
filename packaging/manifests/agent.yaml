# Generated from discovery.yaml by `localvol manifests --only agent`.
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: localvol
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  hard:
    pods: "100k"
  scopeSelector:
    matchExpressions:
    - scopeName: PriorityClass
      operator: In
      values:
      - system-node-critical
      - system-cluster-critical
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: localvol
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: localvol
      app.kubernetes.io/instance: localvol
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: localvol
        app.kubernetes.io/instance: localvol
    spec:
      serviceAccountName: localvol
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      containers:
      - name: localvol
        image: localvol:0.1.0
        env:
        - name: MY_NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: MY_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8080
          protocol: TCP
        securityContext:
          privileged: true
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: "10m"
            memory: "32Mi"
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          initialDelaySeconds: 10
          periodSeconds: 30
          timeoutSeconds: 10
        readinessProbe:
          httpGet:
            path: /ready
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 5
        volumeMounts:
        - name: provisioner-config
          mountPath: /etc/provisioner/config
          readOnly: true
        - name: localvol-state
          mountPath: /var/lib/localvol
        - name: localvol-proc
          mountPath: /host/proc
          readOnly: true
          mountPropagation: HostToContainer
        - name: localvol-udev
          mountPath: /run/udev
          readOnly: true
        - name: provisioner-dev
          mountPath: /dev
        - name: localvol
          mountPath: /mnt/localvol
          mountPropagation: HostToContainer
      volumes:
      - name: provisioner-config
        configMap:
          name: localvol-config
      - name: localvol-state
        hostPath:
          path: /var/lib/localvol
          type: DirectoryOrCreate
      - name: localvol-proc
        hostPath:
          path: /proc
          type: Directory
      - name: localvol-udev
        hostPath:
          path: /run/udev
          type: DirectoryOrCreate
      - name: provisioner-dev
        hostPath:
          path: /dev
          type: Directory
      - name: localvol
        hostPath:
          path: /mnt/localvol
          type: DirectoryOrCreate
      tolerations:
      - key: sig-storage-local-static-provisioner/agent-not-ready
        operator: Exists
