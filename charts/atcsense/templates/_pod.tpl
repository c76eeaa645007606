{{/* Each of these takes (list $ VALUES), with a component's values, and the container also its wiring. */}}

{{- define "atcsense.podMetadata" -}}
{{- $c := last . -}}
labels:
  {{- include "atcsense.selector" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ $c.name }}
  {{- with $c.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- $annotations := deepCopy $c.podAnnotations }}
{{- /*
Tools that only render the chart, which must set auth.existingSecret, generate a new key for Triton at each render.
The checksum then restarts Triton and its callers together.
*/}}
{{- $v := (first .).Values }}
{{- if and $v.auth.existingSecret $v.triton.enabled (not $v.triton.existingSecret) (include "atcsense.usesTriton" .) }}
{{- $_ := set $annotations "checksum/triton-secret" (include "atcsense.tritonSecretData" (first .) | sha256sum) }}
{{- end }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Not empty for Triton, and for the components that run a network on it. */}}
{{- define "atcsense.usesTriton" -}}
{{- $v := (first .).Values -}}
{{- $names := list "triton" "recognition" "understanding" -}}
{{- if not (and $v.recognition.enabled $v.understanding.enabled) -}}
{{- $names = concat $names (list "gateway" "worker") -}}
{{- end -}}
{{- if has (last .).name $names }}true{{ end -}}
{{- end -}}

{{- define "atcsense.podSelector" -}}
{{ include "atcsense.selector" (first .) }}
app.kubernetes.io/component: {{ (last .).name }}
{{- end -}}

{{- define "atcsense.podSpec" -}}
{{- $c := last . -}}
automountServiceAccountToken: false
{{- /* A Service named atcsense-... would otherwise set ATCSENSE_* variables. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml $c.podSecurityContext | nindent 2 }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" "serviceAccountName" }}
{{- with get $c $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "atcsense.container" -}}
{{- $ := index . 0 -}}
{{- $c := index . 1 -}}
{{- $wiring := index . 2 -}}
name: {{ $c.name }}
image: {{ include "atcsense.image" (list $ ($c.image | default dict)) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $c.securityContext | nindent 2 }}
resources:
  {{- $c.resources | default (dict "requests" (dict "cpu" "50m" "memory" "128Mi") "limits" (dict "memory" "512Mi")) | toYaml | nindent 2 }}
{{- with $wiring.env }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  {{- toYaml $wiring.volumeMounts | nindent 2 }}
{{- end -}}

{{/* A Deployment or a StatefulSet, up to and including the pod spec fields that all components share. */}}
{{- define "atcsense.deployment" -}}
{{- $ := first . -}}
{{- $c := deepCopy (last .) -}}
{{- $selector := dict "matchLabels" (include "atcsense.podSelector" . | fromYaml) -}}
{{- $zoneSpread := ternary "none" ($c.zoneSpread | default "preferred") $c.single -}}
{{- if eq $zoneSpread "preferred" -}}
{{- /* An anti-affinity, because a zone constraint would disable the hostname constraint on nodes with no zone label. */ -}}
{{- $key := "preferredDuringSchedulingIgnoredDuringExecution" -}}
{{- $term := dict "weight" 50 "podAffinityTerm" (dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $selector) -}}
{{- $affinity := $c.affinity | default dict -}}
{{- $terms := append (dig "podAntiAffinity" $key list $affinity) $term -}}
{{- $_ := set $c "affinity" (mergeOverwrite $affinity (dict "podAntiAffinity" (dict $key $terms))) -}}
{{- end -}}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $c.statefulSet }}
metadata:
  {{- include "atcsense.metadata" (list $ $c.name) | nindent 2 }}
spec:
  {{- if not (or $c.autoscaling.enabled (dig "keda" "enabled" false $c)) }}
  replicas: {{ $c.replicas }}
  {{- end }}
  {{- if $c.statefulSet }}
  serviceName: {{ include "atcsense.fullname" $ }}-{{ $c.name }}
  podManagementPolicy: Parallel
  {{- /* Longer than a transmission, so that the next pod is not restarted during one whose start this pod missed. */}}
  minReadySeconds: 30
  {{- if not $c.spool.volume }}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        {{- include "atcsense.spoolClaimSpec" $c.spool | nindent 8 }}
  {{- end }}
  {{- else if $c.single }}
  strategy:
    type: Recreate
  {{- else }}
  strategy:
    type: RollingUpdate
    {{- /* A spare GPU is rare, so the old pod must stop before the new one starts. */}}
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 25%, maxUnavailable: 0}" ($c.gpu | default false) }}
  {{- end }}
  selector: {{ toJson $selector }}
  template:
    metadata:
      {{- include "atcsense.podMetadata" . | nindent 6 }}
    spec:
      {{- include "atcsense.podSpec" (list $ $c) | nindent 6 }}
      {{- /* Covers the delay before SIGTERM, the drain, and the last flush. */}}
      terminationGracePeriodSeconds: {{ add $c.drainSeconds 20 }}
      {{- if not $c.single }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{ toJson $selector }}
        {{- if eq $zoneSpread "required" }}
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {{ toJson $selector }}
          {{- /* The pods that an upgrade is about to remove do not count. */}}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- end }}
{{- end -}}

{{/* Takes (dict "port" "scheme" "live" "ready"). */}}
{{- define "atcsense.probes" -}}
startupProbe:
  httpGet: {port: {{ .port }}, scheme: {{ .scheme }}, path: {{ .live }}}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: {port: {{ .port }}, scheme: {{ .scheme }}, path: {{ .live }}}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 3
readinessProbe:
  httpGet: {port: {{ .port }}, scheme: {{ .scheme }}, path: {{ .ready }}}
  periodSeconds: 3
  timeoutSeconds: 5
  failureThreshold: 3
{{- end -}}

{{/* A terminating pod keeps serving until every node has removed its endpoint and added that of its replacement. */}}
{{- define "atcsense.pauseBeforeStop" -}}
lifecycle:
  preStop:
    exec: {command: [sleep, "5"]}
{{- end -}}
