{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "atcsense.metadata" (list $ "dashboard") | nindent 2 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  atcsense.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
