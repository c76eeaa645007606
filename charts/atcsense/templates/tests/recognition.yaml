{{- if .Values.gateway.enabled }}
{{- $c := include "atcsense.values" (list $ "test") | fromYaml }}
{{- $wiring := include "atcsense.wiring" (list $ $c (list "credentials" "gateway")) | fromYaml }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "atcsense.metadata" (list $ "test") | nindent 2 }}
    {{- merge (dict "app.kubernetes.io/component" "test") $c.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- /* The pod is kept until the next test, so that `helm test --logs` can show the transcript. */}}
    {{- merge (dict "helm.sh/hook" "test") $c.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "atcsense.podSpec" (list $ $c) | nindent 2 }}
  restartPolicy: Never
  containers:
    - {{ include "atcsense.container" (list $ $c $wiring) | indent 6 | trim }}
      command:
        - sh
        - -ec
        - |
          atcsense transcribe /opt/atcsense/lib/python*/site-packages/atcsense_loadtest/clips/instruction.flac > /tmp/heard
          cat /tmp/heard
          grep -q BAW41 /tmp/heard
          grep -q "DESCEND 120 FL" /tmp/heard
  volumes:
    {{- toYaml $wiring.volumes | nindent 4 }}
{{- end }}
