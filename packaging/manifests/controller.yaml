# Generated from discovery.yaml by `localvol manifests --only controller`.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: localvol-controller
  namespace: localvol
  labels:
    app.kubernetes.io/name: localvol
    app.kubernetes.io/instance: localvol
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: localvol-controller
      app.kubernetes.io/instance: localvol
  template:
    metadata:
      labels:
        app.kubernetes.io/name: localvol-controller
        app.kubernetes.io/instance: localvol
    spec:
      serviceAccountName: localvol-controller
      nodeSelector:
        kubernetes.io/os: linux
      containers:
      - name: localvol
        image: localvol:0.1.0
        args:
        - controller
        env:
        - name: MY_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8080
          protocol: TCP
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          runAsGroup: 65532
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          seccompProfile:
            type: RuntimeDefault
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
        - name: config
          mountPath: /etc/provisioner/config
          readOnly: true
      volumes:
      - name: config
        configMap:
          name: localvol-config
      tolerations:
      - key: sig-storage-local-static-provisioner/agent-not-ready
        operator: Exists
