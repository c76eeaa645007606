{{- range $name, $c := include "atcsense.components" . | fromYaml }}
{{- if and $c.autoscaling.enabled (not ($c.keda).enabled) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "atcsense.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "atcsense.fullname" $ }}-{{ $name }}}
  minReplicas: {{ $c.autoscaling.minReplicas }}
  maxReplicas: {{ $c.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $c.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
