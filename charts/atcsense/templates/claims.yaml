{{- $archive := include "atcsense.archive" . | fromYaml }}
{{- $ingest := (include "atcsense.components" . | fromYaml).ingest }}
{{- $specs := dict }}
{{- if and $ingest (not $ingest.statefulSet) (not $ingest.spool.volume) }}
{{- $_ := set $specs "spool" (include "atcsense.spoolClaimSpec" $ingest.spool) }}
{{- end }}
{{- if and $archive.enabled (not $archive.postgresSecret) (not $archive.volume) }}
{{- $_ := set $specs "archive" (include "atcsense.claimSpec" (list $archive.storageClass (div (mul 5 $archive.megabytes) 4))) }}
{{- end }}
{{- range $name, $spec := $specs }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "atcsense.metadata" (list $ $name) | nindent 2 }}
  annotations:
    {{- /* The volume may contain the only copy of a transmission. */}}
    helm.sh/resource-policy: keep
spec:
  {{- $spec | nindent 2 }}
{{- end }}
