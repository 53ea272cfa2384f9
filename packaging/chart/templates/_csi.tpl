{{/* What the agent's pod gains for the CSI node service, which is nothing unless a class has `provisioning: Thin`. */}}
{{- define "localvol.csi" -}}
{{- $thin := false }}
{{- range include "localvol.classes" . | fromYaml }}
  {{- range $key, $value := . }}
    {{- if and (eq (lower $key) "provisioning") (eq (toString $value | lower) "thin") }}{{ $thin = true }}{{ end }}
  {{- end }}
{{- end }}
{{- if $thin }}
{{- $kubelet := .Values.kubeletDir | default "/var/lib/kubelet" | clean }}
annotations:
  kubectl.kubernetes.io/default-container: localvol
containers:
  - name: csi
    image: {{ tpl .Values.image . | quote }}
    {{- with .Values.imagePullPolicy }}
    imagePullPolicy: {{ . }}
    {{- end }}
    command: [/usr/bin/localvol, csi, {{ print "--kubelet-dir=" $kubelet | quote }}]
    env:
      - name: MY_NODE_NAME
        valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
    {{- /* Whatever the agent's is: Kubernetes allows Bidirectional only to a privileged container. */}}
    securityContext: {privileged: true}
    terminationMessagePolicy: FallbackToLogsOnError
    {{- with dig "resources" dict (.Values.csi | default dict) }}
    resources: {{- toYaml . | nindent 6 }}
    {{- end }}
    volumeMounts:
      - {name: localvol-kubelet, mountPath: {{ quote $kubelet }}, mountPropagation: Bidirectional}
      - {name: {{ if .Values.mountDevVolume }}provisioner-dev{{ else }}localvol-csi-dev{{ end }}, mountPath: /dev}
      {{- /* Kubernetes gives no token to a container that has a mount of its own here. */}}
      - {name: localvol-no-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
volumes:
  - name: localvol-kubelet
    hostPath: {path: {{ quote $kubelet }}, type: Directory}
  - name: localvol-no-token
    emptyDir: {}
  {{- if not .Values.mountDevVolume }}
  - name: localvol-csi-dev
    hostPath: {path: /dev, type: Directory}
  {{- end }}
{{- else }}
{annotations: {}, containers: [], volumes: []}
{{- end }}
{{- end }}
