{{- /*
Triton accepts a token only on its command line, so it authenticates callers by mutual TLS, whose keys are files.
The CA signs only this certificate, and the CA's key is discarded.
*/}}
{{- if and .Values.triton.enabled (not .Values.triton.existingSecret) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "atcsense.tritonSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "atcsense.labels" . | nindent 4 }}
    app.kubernetes.io/component: triton
data:
  {{- include "atcsense.tritonSecretData" . | nindent 2 }}
{{- end }}
