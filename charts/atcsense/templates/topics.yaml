{{- if and .Values.kafka.brokers .Values.kafka.topics.create }}
{{- $c := include "atcsense.values" (list $ "topics") | fromYaml }}
{{- $wiring := include "atcsense.wiring" (list $ $c (list "kafka")) | fromYaml }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "atcsense.metadata" (list $ "topics") | nindent 2 }}
  annotations:
    {{- /* Runs first, because pods are not ready until the topics exist. A failed job is kept for its log. */}}
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 2
  template:
    metadata:
      {{- include "atcsense.podMetadata" (list $ $c) | nindent 6 }}
    spec:
      {{- include "atcsense.podSpec" (list $ $c) | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "atcsense.container" (list $ $c $wiring) | indent 10 | trim }}
          args:
            - topics
            - --partitions={{ .Values.kafka.topics.partitions }}
            {{- with .Values.kafka.topics.replication }}
            - --replication={{ . }}
            {{- end }}
      volumes:
        {{- toYaml $wiring.volumes | nindent 8 }}
{{- end }}
