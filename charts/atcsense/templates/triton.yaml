{{- with $c := (include "atcsense.components" . | fromYaml).triton }}
{{- $_ := set $c "settings" dict }}
{{- /* For the ONNX Runtime inside NVIDIA's image. */}}
{{- $_ := set $c "extraEnv" (prepend $c.extraEnv (dict "name" "ORT_DISABLE_TELEMETRY" "value" "1")) }}
{{- $wiring := include "atcsense.wiring" (list $ $c (list "model")) | fromYaml }}
{{- $_ := set $wiring "volumeMounts" (append $wiring.volumeMounts (dict "name" "shm" "mountPath" "/dev/shm")) }}
{{- /* Our image contains the shipped bundle's repository, with one instance. Any other is generated before Triton starts. */}}
{{- $written := or $.Values.model.volume $c.gpu $c.native (ne (int $c.instances) 1) (ne $c.image.repository "atcsense-triton") }}
{{- if $written }}
{{- $_ := set $wiring "volumeMounts" (append $wiring.volumeMounts (dict "name" "models" "mountPath" "/models")) }}
{{- end }}
{{ include "atcsense.deployment" (list $ $c) }}
      {{- if $written }}
      initContainers:
        {{- $writer := dict "name" "models" "securityContext" $c.securityContext "resources" (dict "requests" (dict "cpu" "100m" "memory" "256Mi") "limits" (dict "memory" "2Gi")) }}
        - {{ include "atcsense.container" (list $ $writer $wiring) | indent 10 | trim }}
          args:
            - models
            - triton
            - /models
            - --instances={{ $c.instances }}
            {{- if or $c.gpu $c.native }}
            - {{ ternary "--gpu" "--native" $c.gpu }}
            {{- end }}
      {{- end }}
      containers:
        - {{ include "atcsense.container" (list $ $c $wiring) | indent 10 | trim }}
          command: [tritonserver]
          args:
            - --model-repository=/models
            - --grpc-port=50051
            - --allow-http=false
            - --metrics-port=8002
            - --allow-gpu-metrics={{ $c.gpu }}
            - --exit-timeout-secs={{ $c.drainSeconds }}
            {{- /* Makes callers reconnect, so that they discover new replicas. */}}
            - --grpc-max-connection-age=30000
            - --grpc-http2-min-recv-ping-interval-without-data=5000
            - --grpc-use-ssl-mutual=true
            - --grpc-server-cert=/etc/atcsense/triton/tls.crt
            - --grpc-server-key=/etc/atcsense/triton/tls.key
            - --grpc-root-cert=/etc/atcsense/triton/ca.crt
            {{- range $c.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: triton-metrics, containerPort: 8002}
          {{- /* Triton opens its metrics port last, after it has loaded every model, and exits if one fails to load. */}}
          {{- include "atcsense.probes" (dict "port" "triton-metrics" "scheme" "HTTP" "live" "/metrics" "ready" "/metrics") | nindent 10 }}
          {{- include "atcsense.pauseBeforeStop" . | nindent 10 }}
      volumes:
        {{- toYaml $wiring.volumes | nindent 8 }}
        {{- /* Each instance on the Python backend takes shared memory, and a container's default is 64 MB in all. */}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ mul 128 (add $c.instances 2) }}Mi}}
        {{- if $written }}
        - {name: models, emptyDir: {}}
        {{- end }}
{{- end }}
