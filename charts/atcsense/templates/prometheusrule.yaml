{{- if .Values.alerts.enabled }}
{{- $scope := printf "namespace=%q, job=\"%s-metrics\"" .Release.Namespace (include "atcsense.fullname" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "atcsense.metadata" (list $ "") | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "SCOPE" $scope
    | replace "LAG_SECONDS" (toString .Values.alerts.lagSeconds)
    | replace "RADIO_SECONDS" (toString .Values.alerts.radioSeconds) | fromYaml | toYaml | nindent 2 }}
{{- end }}
