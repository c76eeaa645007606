{{- range $name, $c := include "atcsense.components" . | fromYaml }}
{{- if or $c.serves $c.udpPorts }}
{{- $shared := eq $name "gateway" | ternary $.Values.service $c.service | default dict }}
{{- if and $c.statefulSet (or $shared.loadBalancerIP $shared.nodePorts) }}
{{- fail "each replica of ingest needs its own loadBalancerIP and nodePorts; set them in ingest.service.perReplica" }}
{{- end }}
{{- /* A Service sends each flow to one pod, and every replica of ingest must receive every packet. */}}
{{- range $index := until (ternary (int $c.replicas) 1 $c.statefulSet) }}
{{- $serviceName := ternary (printf "%s-%d" $name $index) $name $c.statefulSet }}
{{- $public := deepCopy $shared }}
{{- if lt $index (len ($shared.perReplica | default list)) }}
{{- $public = mergeOverwrite $public (index $shared.perReplica $index) }}
{{- end }}
{{- $metadata := include "atcsense.metadata" (list $ $serviceName) | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  {{- range $key := list "labels" "annotations" }}
  {{- with get $public $key }}
  {{- $_ := merge $metadata (dict $key .) }}
  {{- end }}
  {{- end }}
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- if $public }}
  type: {{ $public.type }}
  {{- range $key := list "nodePort" "nodePorts" "externalTrafficPolicy" }}
  {{- if and (get $public $key) (eq $public.type "ClusterIP") }}
  {{- fail (printf "the Service of %s: %s needs the type NodePort or LoadBalancer" $name $key) }}
  {{- end }}
  {{- end }}
  {{- range $key := list "loadBalancerIP" "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- with get $public $key }}
  {{- if ne $public.type "LoadBalancer" }}
  {{- fail (printf "the Service of %s: %s needs the type LoadBalancer" $name $key) }}
  {{- end }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with $public.externalTrafficPolicy }}
  externalTrafficPolicy: {{ . }}
  {{- end }}
  {{- else }}
  {{- /*
  Headless, so that callers balance over the pod addresses. Unready addresses are published because a pod opens its port
  only when it is ready, and gRPC has a long backoff for a name that resolves to no address.
  */}}
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  {{- if $c.statefulSet }}
  {{- /* A terminating replica is unready, but still receives its open transmissions. */}}
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "atcsense.podSelector" (list $ $c) | nindent 4 }}
    {{- if $c.statefulSet }}
    statefulset.kubernetes.io/pod-name: {{ $metadata.name }}
    {{- end }}
  ports:
    {{- if $c.serves }}
    - name: grpc
      port: {{ $public.port | default 50051 }}
      targetPort: grpc
      {{- with $public.nodePort }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
    {{- range $port, $_ := $public.nodePorts }}
    {{- if not (has $port (toStrings $c.udpPorts)) }}
    {{- fail (printf "ingest.service: nodePorts has %s, which is not in ingest.udpPorts" $port) }}
    {{- end }}
    {{- end }}
    {{- range $c.udpPorts }}
    - name: udp-{{ . }}
      port: {{ . }}
      protocol: UDP
      {{- with get ($public.nodePorts | default dict) (toString .) }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
