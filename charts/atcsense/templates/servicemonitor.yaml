{{- if .Values.serviceMonitor.enabled }}
{{- /* One Service for every pod's metrics, so that the gateway's Service, which may be public, exposes only gRPC. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "atcsense.metadata" (list $ "metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "atcsense.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 9464, targetPort: admin}
    - {name: triton-metrics, port: 8002, targetPort: triton-metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "atcsense.metadata" (list $ "") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "atcsense.podSelector" (list $ (dict "name" "metrics")) | nindent 6 }}
  endpoints:
    - port: admin
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ include "atcsense.tokenSecret" . | quote }}, key: token}
      {{- with .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ include "atcsense.host" (list $ "gateway") }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
    - port: triton-metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
