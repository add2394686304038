{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $chosen := . }}
{{- $rules := list }}
{{- range $key, $rule := $.Files.Get "files/alerts.yaml" | fromYaml }}
{{- $alert := get $chosen.alerts $key | default dict }}
{{- if $alert.enabled }}
{{- $labels := merge (dict "severity" $alert.severity) $chosen.alertLabels }}
{{- /* Alertmanager routes by namespace, and these expressions have none. */}}
{{- if or (hasPrefix "operator" $key) (has $key (list "gpuTelemetryMissing" "billJump" "poolIdle")) }}
{{- $_ := set $labels "namespace" $.Release.Namespace }}
{{- end }}
{{- $annotations := pick $rule "summary" "description" }}
{{- with $chosen.runbookURL }}
{{- $_ := set $annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
{{- end }}
{{- $expr := replace "THRESHOLD" (toString $alert.threshold) $rule.expr }}
{{- $rules = append $rules (dict "alert" $rule.alert "expr" $expr "for" $alert.for "labels" $labels "annotations" $annotations) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "plimsoll.fullname" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "plimsoll.labelsWith" (list $ .labels) | nindent 4 }}
spec:
  groups:
    - name: plimsoll
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- end }}
