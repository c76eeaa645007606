{{- /* Compared as a string, since `helm upgrade --reuse-values` from an older chart leaves site.check unset. */}}
{{- if and (ne (toString .Values.site.check) "false") (or .Values.site.toml .Values.site.volume) }}
{{- $c := include "atcsense.values" (list $ "site-check") | fromYaml }}
{{- /* The component that reads recorded feeds, which may be on its extraVolumes. */}}
{{- $reader := include "atcsense.values" (list $ (ternary "correction" "gateway" .Values.correction.enabled)) | fromYaml }}
{{- $c = mergeOverwrite $c (pick $reader "extraVolumes" "extraVolumeMounts" "resources") }}
{{- $wiring := include "atcsense.wiring" (list $ $c (list "site")) | fromYaml }}
{{- if not .Values.site.volume }}
{{- /* The release's own ConfigMap is written only after the hooks. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "atcsense.metadata" (list $ "site-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-2"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "atcsense.siteData" . | nindent 2 }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "atcsense.metadata" (list $ "site-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      {{- include "atcsense.podMetadata" (list $ $c) | nindent 6 }}
    spec:
      {{- include "atcsense.podSpec" (list $ $c) | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "atcsense.container" (list $ $c $wiring) | indent 10 | trim }}
          args:
            - site
            - check
            - /etc/atcsense/site/site.toml
            {{- if not .Values.kafka.brokers }}
            - --no-kafka
            {{- end }}
            {{- if not .Values.ingest.enabled }}
            - --no-ingest
            {{- else if not .Values.ingest.hostNetwork }}
            - --udp-ports={{ join "," .Values.ingest.udpPorts }}
            {{- end }}
      volumes:
        {{- toYaml $wiring.volumes | nindent 8 }}
{{- end }}
