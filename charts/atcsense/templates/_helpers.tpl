{{/* Short enough for the longest CronJob's name to stay within 52 characters. */}}
{{- define "atcsense.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-atcsense" .Release.Name) (contains "atcsense" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 37 | trimSuffix "-" -}}
{{- end -}}

{{- define "atcsense.selector" -}}
app.kubernetes.io/name: atcsense
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "atcsense.labels" -}}
{{ include "atcsense.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes (list $ SUFFIX). */}}
{{- define "atcsense.metadata" -}}
{{- $ := first . -}}
name: {{ list (include "atcsense.fullname" $) (last .) | compact | join "-" }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "atcsense.labels" $ | nindent 2 }}
{{- end -}}

{{/* Takes (list $ COMPONENT). Returns a fully qualified name, so that DNS never tries the node's search domains. */}}
{{- define "atcsense.host" -}}
{{- $ := first . -}}
{{ include "atcsense.fullname" $ }}-{{ last . }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
{{- end -}}

{{- define "atcsense.tokenSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-token" (include "atcsense.fullname" .)) }}
{{- end -}}

{{/* The generated Secret's name ends in a hash of the host in its certificate, so a new host gets a new certificate. */}}
{{- define "atcsense.tritonSecret" -}}
{{- $hash := include "atcsense.host" (list . "triton") | sha256sum | trunc 6 -}}
{{ .Values.triton.existingSecret | default (printf "%s-triton-%s" (include "atcsense.fullname" .) $hash) }}
{{- end -}}

{{/* The data of that Secret, as YAML: the cluster's if it exists. It is cached, so that one render has one key. */}}
{{- define "atcsense.tritonSecretData" -}}
{{- if not (hasKey .Release "tritonSecretData") -}}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "atcsense.tritonSecret" .)).data -}}
  {{- if not $data -}}
    {{- $days := 36500 -}}
    {{- $ca := genCAWithKey "atcsense-triton-ca" $days (genPrivateKey "ecdsa") -}}
    {{- $hosts := list (include "atcsense.host" (list . "triton")) "localhost" -}}
    {{- $cert := genSignedCertWithKey "atcsense-triton" nil $hosts $days $ca (genPrivateKey "ecdsa") -}}
    {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) -}}
  {{- end -}}
  {{- $_ := set .Release "tritonSecretData" $data -}}
{{- end -}}
{{- toYaml .Release.tritonSecretData -}}
{{- end -}}

{{- define "atcsense.siteData" -}}
{{- merge (dict "site.toml" .Values.site.toml) .Values.site.files | toYaml -}}
{{- end -}}

{{/* Takes (list $ OVERRIDES). */}}
{{- define "atcsense.image" -}}
{{- $ := first . -}}
{{- $image := merge (deepCopy (last .)) $.Values.image -}}
{{ list $image.registry $image.repository | compact | join "/" }}:{{ $image.tag | default $.Chart.AppVersion }}
{{- end -}}

{{/* Takes (list $ NAME). Returns the component's values merged over `common`, as YAML. */}}
{{- define "atcsense.values" -}}
{{- $ := first . -}}
{{- mergeOverwrite (deepCopy $.Values.common) (deepCopy (get $.Values (last .) | default dict)) (dict "name" (last .)) | toYaml -}}
{{- end -}}

{{/*
The archive's values, as YAML, with `component`: the component that stores it, or "" if it is disabled.
The defaults repeat values.yaml's, which `helm upgrade --reuse-values` from an older chart does not load.
*/}}
{{- define "atcsense.archive" -}}
{{- $archive := mergeOverwrite (dict "days" 30 "megabytes" 20480 "component" "") (deepCopy (.Values.archive | default dict)) -}}
{{- $_ := set $archive "audio" (ne (toString $archive.audio) "false") -}}
{{- if $archive.enabled -}}
  {{- if and .Values.follow.enabled (not .Values.kafka.brokers) -}}
    {{- fail "archive needs kafka.brokers, or follow.enabled: false, so that the gateway stores its own events" -}}
  {{- end -}}
  {{- if and $archive.postgresSecret (or $archive.volume $archive.storageClass) -}}
    {{- fail "set archive.postgresSecret, or archive.volume or archive.storageClass, but not both" -}}
  {{- end -}}
  {{- $_ := set $archive "component" (empty .Values.kafka.brokers | ternary "gateway" "archive") -}}
{{- end -}}
{{- toYaml $archive -}}
{{- end -}}

{{/*
The enabled components, as YAML keyed by name. `single` marks those that must have one pod, and `statefulSet` marks
ingest with several replicas.
*/}}
{{- define "atcsense.components" -}}
{{- $kafka := not (empty .Values.kafka.brokers) -}}
{{- $replicatedIngest := and .Values.ingest.enabled (gt (int .Values.ingest.replicas) 1) -}}
{{- $single := dict "follow" (not $kafka) "correction" (not $kafka) "ingest" (not $replicatedIngest) "archive" true -}}
{{- $_ := set $single "gateway" (or (not .Values.follow.enabled) (not (or $kafka .Values.correction.enabled))) -}}
{{- $components := dict -}}
{{- range $name := list "gateway" "features" "recognition" "understanding" "correction" "follow" "archive" "triton" "worker" "ingest" -}}
{{- $own := get $.Values $name | default dict -}}
{{- if and $own.enabled (or $kafka (not (has $name (list "worker" "archive")))) -}}
{{- $c := include "atcsense.values" (list $ $name) | fromYaml -}}
{{- $_ := set $c "single" (get $single $name | default false) -}}
{{- $_ := set $c "serves" (not (has $name (list "worker" "ingest"))) -}}
{{- $_ := set $c "statefulSet" (and (eq $name "ingest") $replicatedIngest) -}}
{{- if has $name (list "follow" "ingest") -}}
{{- if dig "autoscaling" "enabled" false $own -}}
{{- fail (printf "%s cannot autoscale, because each of its replicas does all of the work" $name) -}}
{{- end -}}
{{- $_ := set $c.autoscaling "enabled" false -}}
{{- end -}}
{{- if $c.single -}}
{{- if or (gt (int $own.replicas) 1) (dig "autoscaling" "enabled" false $own) -}}
{{- fail (printf "%s holds state here, so it must have one replica and no autoscaling; correction and follow scale with kafka.brokers, and the gateway once follow and correction run apart from it" $name) -}}
{{- end -}}
{{- $_ := set $c "replicas" (min 1 $c.replicas) -}}
{{- $_ := set $c.autoscaling "enabled" false -}}
{{- end -}}
{{- if gt (int $c.autoscaling.minReplicas) (int $c.autoscaling.maxReplicas) -}}
{{- fail (printf "%s: autoscaling.minReplicas is over autoscaling.maxReplicas" $name) -}}
{{- end -}}
{{- $_ := set $components $name $c -}}
{{- end -}}
{{- end -}}
{{- if and .Values.tls.mutual (not .Values.tls.secretName) -}}
{{- fail "tls.mutual needs tls.secretName" -}}
{{- end -}}
{{- if and .Values.worker.keda.enabled (not $kafka) -}}
{{- fail "worker.keda needs kafka.brokers" -}}
{{- end -}}
{{- if and .Values.ingest.enabled (not (or $kafka .Values.gateway.enabled)) -}}
{{- fail "ingest needs a destination: kafka.brokers, or the gateway" -}}
{{- end -}}
{{- if and $replicatedIngest (not $kafka) (or (gt (int $components.gateway.replicas) 1) $components.gateway.autoscaling.enabled) -}}
{{- fail "ingest.replicas above 1 needs kafka.brokers, or a gateway with one replica, which then drops the copies" -}}
{{- end -}}
{{- if and $replicatedIngest (omit (.Values.ingest.spool.volume | default dict) "emptyDir" "ephemeral") -}}
{{- fail "the replicas of ingest cannot share ingest.spool.volume; unset it, or use emptyDir or ephemeral" -}}
{{- end -}}
{{- if and .Values.site.volume (or .Values.site.toml .Values.site.files) -}}
{{- fail "set site.volume, or site.toml and site.files, but not both" -}}
{{- end -}}
{{- if and .Values.alerts.enabled (not .Values.serviceMonitor.enabled) -}}
{{- fail "alerts need serviceMonitor.enabled, whose labels they select by" -}}
{{- end -}}
{{- if and (or .Values.triton.gpu .Values.triton.native) (eq .Values.triton.image.repository "atcsense-triton") -}}
{{- fail "triton.gpu and triton.native need NVIDIA's image in triton.image; see values-gpu.yaml" -}}
{{- end -}}
{{- toYaml $components -}}
{{- end -}}
