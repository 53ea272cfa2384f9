{{- /* Helm renders the last name first, so these messages come before any other. */}}
{{- include "localvol.checkValues" . }}
{{- if .Release.IsUpgrade }}{{ include "localvol.checkUpgrade" . }}{{ end }}
