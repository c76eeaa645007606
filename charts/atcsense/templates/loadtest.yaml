{{- $c := include "atcsense.values" (list $ "loadtest") | fromYaml }}
{{- $components := include "atcsense.components" . | fromYaml }}
{{- range $route, $needs := dict "grpc" (list "credentials" "gateway") "kafka" (list "kafka") }}
{{- if and $c.enabled (hasKey $components (eq $route "grpc" | ternary "gateway" "worker")) }}
{{- $wiring := include "atcsense.wiring" (list $ $c $needs) | fromYaml }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "atcsense.metadata" (list $ (printf "loadtest-%s" $route)) | nindent 2 }}
spec:
  {{- /* Only a template for `kubectl create job`. A plain Job would rerun the load test at every upgrade. */}}
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          {{- include "atcsense.podMetadata" (list $ $c) | nindent 10 }}
        spec:
          {{- include "atcsense.podSpec" (list $ $c) | nindent 10 }}
          restartPolicy: Never
          containers:
            - {{ include "atcsense.container" (list $ $c $wiring) | indent 14 | trim }}
              args:
                - loadtest
                - --frequencies={{ $c.frequencies }}
                - --seconds={{ $c.seconds }}
                {{- range $c.extraArgs }}
                - {{ quote . }}
                {{- end }}
          volumes:
            {{- toYaml $wiring.volumes | nindent 12 }}
{{- end }}
{{- end }}
