{{- /* Created even when empty, so that adding the first site file does not restart any pod. */}}
{{- if not .Values.site.volume }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "atcsense.metadata" (list $ "site") | nindent 2 }}
{{- if not .Values.site.toml }}
# WARNING: no site file is set. Give one with --set-file site.toml=FILE.
{{- end }}
data:
  {{- include "atcsense.siteData" . | nindent 2 }}
{{- end }}
