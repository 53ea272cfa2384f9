{{- $name := print .Release.Name "-local-static-provisioner" }}
{{- $selector := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict "helm.sh/chart" "local-static-provisioner-2.9.0") $selector | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, labels: {{ $labels }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-config, labels: {{ $labels }}}
data:
  storageClassMap: |
    {{- range .Values.classes }}
    {{ .name }}: {{ omit . "name" "storageClass" | merge (dict "mountDir" .hostDir) | toJson }}
    {{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata: {labels: {{ toJson $selector }}}
    spec:
      serviceAccountName: {{ $name }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      containers:
        - name: provisioner
          image: {{ .Values.image }}
          livenessProbe: {tcpSocket: {port: 8080}}
          ports: [{name: metrics, containerPort: 8080}]
{{- range .Values.classes }}
{{- if .storageClass }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: {{ .name }}, labels: {{ $labels }}}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
{{- end }}
{{- end }}
