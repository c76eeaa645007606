{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $own := dict "podSelector" (dict "matchLabels" (include "atcsense.selector" . | fromYaml)) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "atcsense.metadata" (list $ "") | nindent 2 }}
spec:
  {{- toYaml $own | nindent 2 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - from: [{{ toJson $own }}]
      ports: [{port: grpc}]
    - from: {{ toJson $policy.scrapers }}
      ports: [{port: admin}, {port: triton-metrics}]
  {{- with $policy.egress }}
  egress:
    - to: [{{ toJson $own }}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range $name, $c := pick (include "atcsense.components" . | fromYaml) "gateway" "ingest" }}
{{- if or $c.serves $c.udpPorts }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "atcsense.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "atcsense.podSelector" (list $ $c) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ ternary $policy.clients $policy.radios $c.serves | toJson }}
      ports:
        {{- if $c.serves }}
        - {port: grpc}
        {{- end }}
        {{- range $c.udpPorts }}
        - {port: {{ . }}, protocol: UDP}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
