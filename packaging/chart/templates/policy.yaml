{{- if include "localvol.hasPolicy" . }}
{{- include "localvol.base" (list . "agent-policy.yaml") }}
{{- end }}
