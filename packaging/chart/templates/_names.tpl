{{/* Names and selectors follow the chart local-static-provisioner, so that its releases upgrade in place. */}}

{{- define "localvol.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "localvol.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "localvol.account" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "localvol.fullname" .) "default") }}
{{- end }}

{{- define "localvol.selector" -}}
app.kubernetes.io/name: {{ include "localvol.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "localvol.labels" -}}
{{ include "localvol.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root and what to append to the name. */}}
{{- define "localvol.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ print (include "localvol.fullname" $root) (last .) | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "localvol.labels" $root | nindent 4 }}
{{- end }}
