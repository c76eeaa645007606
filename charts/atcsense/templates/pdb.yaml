{{- range $name, $c := include "atcsense.components" . | fromYaml }}
{{- if and $c.disruptionBudget (not $c.single) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "atcsense.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "atcsense.podSelector" (list $ $c) | nindent 6 }}
{{- end }}
{{- end }}
