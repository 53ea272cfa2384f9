# A test holds the chart's Deployment to this one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "${NAME}-controller"
  namespace: "${NAMESPACE}"
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: "${NAME}-controller"
      app.kubernetes.io/instance: "${NAME}"
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: "${NAME}-controller"
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: localvol
          image: "${IMAGE}"
          args: [controller]
          env:
            - name: MY_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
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
            - {name: config, mountPath: /etc/provisioner/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: "${NAME}-config"}
