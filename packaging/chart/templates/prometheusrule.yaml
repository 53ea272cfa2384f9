{{- if .Values.prometheusRule.enabled }}
{{- $own := .Values.prometheusRule }}
{{- $spec := .Files.Get "alerts.yaml" | fromYaml }}
{{- range $group := $spec.groups }}
  {{- $rules := list }}
  {{- range $group.rules }}
    {{- if $own.runbookBase }}{{ $_ := set .annotations "runbook_url" (print ($own.runbookBase | trimSuffix "/") "/" .annotations.runbook_url) }}{{ end }}
    {{- if not (has .alert ($own.disabled | default list)) }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
  {{- $_ := set $group "rules" $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "localvol.monitoringMetadata" (list . $own "") }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
