{{/*
The environment variables, volumes and mounts that connect a container to the other components, as YAML.
Takes (list $ VALUES NEEDS), where NEEDS lists any of: credentials, model, site, kafka, gateway, stages, triton.
*/}}
{{- define "atcsense.wiring" -}}
{{- $ := index . 0 -}}
{{- $c := index . 1 -}}
{{- $needs := index . 2 -}}
{{- $v := $.Values -}}
{{- $settings := deepCopy $c.settings -}}
{{- $secrets := dict -}}
{{- $volumes := dict -}}

{{- if has "credentials" $needs -}}
  {{- $_ := set $secrets "token" (list (include "atcsense.tokenSecret" $) "token") -}}
  {{- with $v.tls.secretName -}}
    {{- $_ := set $volumes "tls" (dict "secret" (dict "secretName" .)) -}}
    {{- $_ := merge $settings (dict "tls_cert" "/etc/atcsense/tls/tls.crt" "tls_key" "/etc/atcsense/tls/tls.key" "tls_ca" "/etc/atcsense/tls/ca.crt") -}}
    {{- if $v.tls.mutual }}{{ $_ := set $settings "tls_client_ca" $settings.tls_ca }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- if and (has "model" $needs) $v.model.volume -}}
  {{- $_ := set $volumes "model" $v.model.volume -}}
  {{- $_ := set $settings "model" (printf "/etc/atcsense/model/%s" $v.model.subPath | clean) -}}
{{- end -}}

{{- if has "site" $needs -}}
  {{- $configMap := printf "%s-%s" (include "atcsense.fullname" $) (eq $c.name "site-check" | ternary "site-check" "site") -}}
  {{- $_ := set $volumes "site" ($v.site.volume | default (dict "configMap" (dict "name" $configMap))) -}}
  {{- $_ := set $settings "site" "/etc/atcsense/site/site.toml" -}}
{{- end -}}

{{- if and (has "kafka" $needs) $v.kafka.brokers -}}
  {{- $_ := merge $settings (dict "kafka" $v.kafka.brokers "kafka_prefix" $v.kafka.prefix) -}}
  {{- if $v.kafka.tls }}{{ $_ := set $settings "kafka_tls" true }}{{ end -}}
  {{- with $v.kafka.caSecret -}}
    {{- /* Mount only ca.crt: an operator's Secret may also contain the CA's private key. */ -}}
    {{- $_ := set $volumes "kafka-ca" (dict "secret" (dict "secretName" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) -}}
    {{- $_ := set $settings "kafka_ca" "/etc/atcsense/kafka-ca/ca.crt" -}}
  {{- end -}}
  {{- with $v.kafka.certSecret -}}
    {{- $_ := set $volumes "kafka-cert" (dict "secret" (dict "secretName" .)) -}}
    {{- $_ := merge $settings (dict "kafka_cert" "/etc/atcsense/kafka-cert/tls.crt" "kafka_key" "/etc/atcsense/kafka-cert/tls.key") -}}
  {{- end -}}
  {{- with $v.kafka.saslSecret -}}
    {{- $_ := merge $secrets (dict "kafka_username" (list . "username") "kafka_password" (list . "password")) -}}
    {{- $_ := set $settings "kafka_sasl" $v.kafka.saslMechanism -}}
  {{- end -}}
{{- end -}}

{{- if and $v.triton.enabled (include "atcsense.usesTriton" (list $ $c)) -}}
  {{- $_ := set $volumes "triton" (dict "secret" (dict "secretName" (include "atcsense.tritonSecret" $))) -}}
  {{- if has "triton" $needs -}}
    {{- $_ := merge $settings (dict "triton_cert" "/etc/atcsense/triton/tls.crt" "triton_key" "/etc/atcsense/triton/tls.key" "triton_ca" "/etc/atcsense/triton/ca.crt") -}}
  {{- end -}}
{{- end -}}

{{- if has "gateway" $needs -}}
  {{- $_ := set $settings "server" (printf "%s.:%d" (include "atcsense.host" (list $ "gateway")) (int $v.service.port)) -}}
{{- end -}}
{{- $remote := concat (has "stages" $needs | ternary (list "features" "recognition" "understanding" "correction" "follow") list) (has "triton" $needs | ternary (list "triton") list) -}}
{{- range $name := $remote -}}
  {{- if (get $v $name).enabled -}}
    {{- $_ := set $settings $name (printf "%s.:50051" (include "atcsense.host" (list $ $name))) -}}
  {{- end -}}
{{- end -}}

env:
  {{- /* $ is doubled, or Kubernetes would expand $(NAME) in a value. */}}
  {{- range $name, $value := $settings }}
  - name: ATCSENSE_{{ upper $name }}
    value: {{ toString $value | replace "$" "$$" | quote }}
  {{- end }}
  {{- range $name, $source := $secrets }}
  - name: ATCSENSE_{{ upper $name }}
    valueFrom:
      secretKeyRef: {name: {{ first $source | quote }}, key: {{ last $source }}}
  {{- end }}
  {{- range $c.extraEnv }}
  - {{ toJson . }}
  {{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- range $name, $_ := $volumes }}
  - {name: {{ $name }}, mountPath: /etc/atcsense/{{ $name }}, readOnly: true}
  {{- end }}
  {{- range $c.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
volumes:
  - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
  {{- range $name, $source := $volumes }}
  - {{ merge (dict "name" $name) $source | toJson }}
  {{- end }}
  {{- range $c.extraVolumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}
