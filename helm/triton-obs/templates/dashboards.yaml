{{- if .Values.dashboards.enabled }}
{{- include "triton-obs.load" . }}
{{- $runbooks := include "triton-obs.runbooksBase" . }}
{{- $rest := .generated.links.runbookOfRow }}
{{- range .generated.dashboards }}
{{- $text := .text }}
{{- if $runbooks }}
{{- $link := printf `"url":"%s%s"` $runbooks $rest }}
{{- $text = regexReplaceAllLiteral (printf `"url":"[^"]*%s"` (regexQuoteMeta $rest)) $text $link }}
{{- /* A spec without links.runbooks leaves the list of links empty. */}}
{{- $column := `"options":"alertname"},"properties":[{"id":"links","value":` }}
{{- $text = replace (print $column "[]") (print $column `[{"title":"Runbook",` $link `,"targetBlank":true}]`) $text }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "triton-obs.metadata" (list $ "dashboards" (print "dashboard-" .name)) | nindent 2 }}
    grafana_dashboard: "1"
  {{- with $.Values.dashboards.folder }}
  annotations:
    grafana_folder: {{ quote . }}
  {{- end }}
data:
  triton-obs-{{ .name }}.json: {{ toJson $text }}
{{- end }}
{{- end }}
