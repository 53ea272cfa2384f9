apiVersion: v1
kind: ConfigMap
{{ include "localvol.metadata" (list . "-config") }}
data: {{- include "localvol.config" . | nindent 2 }}
