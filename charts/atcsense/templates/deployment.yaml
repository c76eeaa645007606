{{- $pipeline := list "credentials" "model" "site" "kafka" "stages" "triton" -}}
{{- $needs := dict
  "gateway" $pipeline
  "worker" $pipeline
  "features" (list "credentials" "model")
  "recognition" (list "credentials" "model" "triton")
  "understanding" (list "credentials" "model" "triton")
  "correction" (list "credentials" "site" "kafka")
  "follow" (list "credentials" "site" "kafka")
  "archive" (list "credentials" "site" "kafka")
  "ingest" (list "credentials" "site" (empty .Values.kafka.brokers | ternary "gateway" "kafka"))
-}}
{{- $commands := dict "gateway" (list "serve") "worker" (list "worker") "ingest" (list "ingest") -}}
{{- range $name, $c := omit (include "atcsense.components" . | fromYaml) "triton" }}
{{- $adminPort := $c.adminPort | default 9464 | int }}
{{- $_ := merge $c.settings (dict "admin" (printf "0.0.0.0:%d" $adminPort) "drain_seconds" $c.drainSeconds) }}
{{- if $c.serves }}
{{- $_ := set $c.settings "listen" "0.0.0.0:50051" }}
{{- end }}
{{- with $c.spool }}
{{- /* A subdirectory of the volume, so that ingest can restrict its permissions. */}}
{{- $_ := merge $c.settings (dict "spool" "/var/lib/atcsense/spool" "spool_megabytes" (int .megabytes)) }}
{{- $claim := dict "persistentVolumeClaim" (dict "claimName" (printf "%s-spool" (include "atcsense.fullname" $))) }}
{{- if or .volume (not $c.statefulSet) }}
{{- $_ := set $c "extraVolumes" (append $c.extraVolumes (merge (dict "name" "spool") (.volume | default $claim))) }}
{{- end }}
{{- $_ := set $c "extraVolumeMounts" (append $c.extraVolumeMounts (dict "name" "spool" "mountPath" "/var/lib/atcsense")) }}
{{- end }}
{{- if $c.statefulSet }}
{{- $_ := set $c.settings "replicated" true }}
{{- end }}
{{- $_ := include "atcsense.addArchive" (list $ $c) }}
{{- $wiring := include "atcsense.wiring" (list $ $c (get $needs $name)) | fromYaml }}
---
{{ include "atcsense.deployment" (list $ $c) }}
      {{- if $c.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - {{ include "atcsense.container" (list $ $c $wiring) | indent 10 | trim }}
          args: {{ get $commands $name | default (list "serve" $name) | toJson }}
          ports:
            - {name: admin, containerPort: {{ $adminPort }}}
            {{- if $c.serves }}
            - {name: grpc, containerPort: 50051}
            {{- end }}
            {{- range $c.udpPorts }}
            - {name: udp-{{ . }}, containerPort: {{ . }}, protocol: UDP}
            {{- end }}
          {{- $scheme := empty $.Values.tls.secretName | ternary "HTTP" "HTTPS" }}
          {{- include "atcsense.probes" (dict "port" "admin" "scheme" $scheme "live" "/healthz" "ready" "/readyz") | nindent 10 }}
          {{- if and $c.serves (not $c.single) }}
          {{- include "atcsense.pauseBeforeStop" . | nindent 10 }}
          {{- end }}
      volumes:
        {{- toYaml $wiring.volumes | nindent 8 }}
{{- end }}
