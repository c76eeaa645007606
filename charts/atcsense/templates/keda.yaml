{{- $worker := (include "atcsense.components" . | fromYaml).worker }}
{{- if and $worker $worker.keda.enabled }}
{{- $kafka := .Values.kafka }}
{{- $name := printf "%s-worker" (include "atcsense.fullname" .) }}
{{- $secured := or $kafka.caSecret $kafka.certSecret $kafka.saslSecret }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "atcsense.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ $worker.autoscaling.minReplicas }}
  maxReplicaCount: {{ $worker.autoscaling.maxReplicas }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ nospace $kafka.brokers | quote }}
        consumerGroup: {{ $kafka.prefix }}.worker
        topic: {{ $kafka.prefix }}.transmissions
        lagThreshold: {{ quote $worker.keda.lagThreshold }}
        offsetResetPolicy: earliest
        {{- if or $kafka.tls $secured }}
        tls: enable
        {{- end }}
        {{- if $kafka.saslSecret }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") $kafka.saslMechanism }}
        {{- end }}
      {{- if $secured }}
      authenticationRef: {name: {{ $name }}}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "atcsense.metadata" (list $ "worker") | nindent 2 }}
spec:
  secretTargetRef:
    {{- with $kafka.caSecret }}
    - {parameter: ca, name: {{ quote . }}, key: ca.crt}
    {{- end }}
    {{- with $kafka.certSecret }}
    - {parameter: cert, name: {{ quote . }}, key: tls.crt}
    - {parameter: key, name: {{ quote . }}, key: tls.key}
    {{- end }}
    {{- with $kafka.saslSecret }}
    - {parameter: username, name: {{ quote . }}, key: username}
    - {parameter: password, name: {{ quote . }}, key: password}
    {{- end }}
      {{- end }}
{{- end }}
