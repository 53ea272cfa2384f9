{{- range .Values.classes }}
{{- if .storageClass }}
{{- $options := kindIs "map" .storageClass | ternary .storageClass dict }}
{{- $static := .provisioning | default "Static" | lower | eq "static" }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ quote .name }}
  labels: {{- include "localvol.texts" (merge (include "localvol.labels" $ | fromYaml) ($options.labels | default dict)) | nindent 4 }}
  {{- $default := $options.isDefaultClass | default false | ternary (dict "storageclass.kubernetes.io/is-default-class" "true") dict }}
  {{- with merge $default ($options.annotations | default dict) }}
  annotations: {{- include "localvol.texts" . | nindent 4 }}
  {{- end }}
provisioner: {{ $options.provisioner | default ($static | ternary "kubernetes.io/no-provisioner" "localvol.io") | quote }}
reclaimPolicy: {{ $options.reclaimPolicy | default "Delete" }}
volumeBindingMode: WaitForFirstConsumer
{{- if hasKey $options "allowVolumeExpansion" | ternary $options.allowVolumeExpansion (not $static) }}
allowVolumeExpansion: true
{{- end }}
{{- with pick $options "mountOptions" "parameters" }}
{{ toYaml . }}
{{- end }}
{{- with .allowedTopologies }}
allowedTopologies: {{ if kindIs "string" . }}{{ tpl . $ | nindent 2 }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
