{{/* Takes (list STORAGE_CLASS MEGABYTES). Returns a claim's spec, with additional space for SQLite's journal. */}}
{{- define "atcsense.claimSpec" -}}
accessModes: [ReadWriteOnce]
{{- with first . }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ add 256 (last .) }}Mi
{{- end -}}

{{/* Takes ingest.spool. The size includes the overhead of SQLite's pages. */}}
{{- define "atcsense.spoolClaimSpec" -}}
{{- include "atcsense.claimSpec" (list .storageClass (div (mul 3 .megabytes) 2)) -}}
{{- end -}}

{{/* Takes (list $ VALUES). Adds the archive's settings and volume to a component's VALUES, and returns nothing. */}}
{{- define "atcsense.addArchive" -}}
{{- $ := first . -}}
{{- $c := last . -}}
{{- $archive := include "atcsense.archive" $ | fromYaml -}}
{{- if eq $c.name $archive.component -}}
  {{- $_ := set $c.settings "archive_days" $archive.days -}}
  {{- $_ := set $c.settings "archive_audio" $archive.audio -}}
  {{- if $archive.postgresSecret -}}
    {{- $source := dict "secretKeyRef" (dict "name" $archive.postgresSecret "key" "url") -}}
    {{- $_ := set $c "extraEnv" (append $c.extraEnv (dict "name" "ATCSENSE_ARCHIVE_LOCATION" "valueFrom" $source)) -}}
  {{- else -}}
    {{- /* A subdirectory of the volume, so that the server can restrict its permissions. */ -}}
    {{- $_ := set $c.settings "archive_location" "/var/lib/atcsense/archive" -}}
    {{- $_ := set $c.settings "archive_megabytes" (int $archive.megabytes) -}}
    {{- $claim := dict "persistentVolumeClaim" (dict "claimName" (printf "%s-archive" (include "atcsense.fullname" $))) -}}
    {{- $_ := set $c "extraVolumes" (append $c.extraVolumes (merge (dict "name" "archive") ($archive.volume | default $claim))) -}}
    {{- $_ := set $c "extraVolumeMounts" (append $c.extraVolumeMounts (dict "name" "archive" "mountPath" "/var/lib/atcsense")) -}}
  {{- end -}}
{{- else if and (eq $c.name "gateway") $archive.enabled -}}
  {{- $_ := set $c.settings "archive" (printf "%s.:50051" (include "atcsense.host" (list $ "archive"))) -}}
  {{- $_ := set $c.settings "archive_audio" $archive.audio -}}
{{- else if eq $c.name "gateway" -}}
  {{- /* The default location is in /tmp, and a pod that exceeds the size limit of that volume is evicted. */ -}}
  {{- $_ := set $c.settings "archive_days" 0 -}}
{{- end -}}
{{- end -}}
