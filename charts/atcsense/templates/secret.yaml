{{- if not .Values.auth.existingSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "atcsense.tokenSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "atcsense.metadata" (list $ "token") | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $existing | quote }}
{{- end }}
