# A default install needs nothing else in the cluster, and serves gRPC. docs/deploying.md says more.

# What the resources' names begin with. Default: the release's name, with "-atcsense" unless it has that already.
fullnameOverride: ""
clusterDomain: cluster.local

image:
  # `make images` names its images localhost/atcsense and localhost/atcsense-triton.
  registry: localhost
  repository: atcsense
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

auth:
  # A Secret with the key `token`. Default: the chart makes one, and keeps it across upgrades.
  existingSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt. The certificate must name *.NAMESPACE.svc.CLUSTER_DOMAIN.
  secretName: ""
  # Callers also need a certificate from the authority in ca.crt.
  mutual: false

site:
  # The site file's text: --set-file site.toml=site.toml. Changes apply without a restart.
  toml: ""
  # Flight lists that it names, by file name.
  files: {}
  # In place of both, any volume that holds site.toml, such as {secret: {secretName: site}}.
  volume: {}

model:
  # A volume with a bundle from `atcsense models build`, such as {persistentVolumeClaim: {claimName: models}}.
  # Default: the image's own bundle.
  volume: {}
  subPath: ""

kafka:
  # HOST:PORT,HOST:PORT. This alone turns on the worker and the job that makes the topics.
  brokers: ""
  prefix: atcsense
  # TLS with public authorities. Any of the three Secrets turns TLS on too.
  tls: false
  # With the key ca.crt.
  caSecret: ""
  # With the keys tls.crt and tls.key.
  certSecret: ""
  # With the keys username and password.
  saslSecret: ""
  saslMechanism: PLAIN
  topics:
    create: true
    # Of transmissions, and so the most workers.
    partitions: 24
    # 0 is three copies, or one on each broker if there are fewer.
    replication: 0

service:
  type: ClusterIP
  port: 50051
  annotations: {}

# For every component. Any of these keys may also be given under one component, where it wins.
common:
  replicas: 1
  # min_confidence, threads, max_streams, max_calls, flights, otlp and log_level.
  settings:
    # Transmissions recognised at once in a pod. Left to itself it would follow the node's cores, not the pod's share.
    threads: 8
  # How long open work may go on once a pod is told to stop.
  drainSeconds: 25
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # Of the CPU request.
    cpuPercent: 70
  # Lets a node drain take only one replica at a time.
  disruptionBudget: true
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""
  serviceAccountName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
  securityContext:
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities:
      drop: [ALL]

gateway:
  enabled: true
  resources:
    requests: {cpu: 200m, memory: 256Mi}
    limits: {memory: 1Gi}

# A stage that is not enabled runs inside the gateway and the worker.
features:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

recognition:
  enabled: true
  resources:
    requests: {cpu: 200m, memory: 384Mi}
    limits: {memory: 1536Mi}

understanding:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

# Without Kafka its pool of flights is in memory, so there is one replica.
correction:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# Always one replica.
follow:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}

# When not enabled, recognition and understanding run their networks themselves.
triton:
  enabled: true
  image:
    # Defaults: the registry and the tag of `image`.
    registry: ""
    repository: atcsense-triton
    tag: ""
  # Copies of the acoustic model in each pod. On a CPU each uses one core.
  instances: 1
  # Use the onnxruntime backend, which NVIDIA's image has and ours does not.
  native: false
  # Put the acoustic model on the GPU. Implies native.
  gpu: false
  extraArgs: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

# Runs only with Kafka.
worker:
  enabled: true
  # Scale on Kafka's lag, in place of CPU, between autoscaling.minReplicas and maxReplicas. Needs KEDA.
  keda:
    enabled: false
    # Transmissions waiting for each replica.
    lagThreshold: 20
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Listens to the site file's radios and feeds. Always one replica.
ingest:
  enabled: false
  # The ports of its rtp:// and airband:// radios and UDP feeds.
  udpPorts: []
  service:
    type: ClusterIP
    annotations: {}
  # For multicast, which does not cross a Service.
  hostNetwork: false
  # For probes and metrics. With hostNetwork it must be free on the node.
  adminPort: 9464
  spool:
    megabytes: 1024
    # Default: the cluster's default class.
    storageClass: ""
    # Any volume, in place of the claim that the chart makes.
    volume: {}
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# Suspended CronJobs, which run only when asked: kubectl create job load --from=cronjob/NAME-loadtest-grpc
loadtest:
  enabled: true
  frequencies: 8
  seconds: 60
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# Only the release's own pods reach its stages and Triton. The lists hold NetworkPolicy peers, and an empty one allows all.
networkPolicy:
  enabled: true
  # Who may reach the gateway.
  clients: []
  # Who may send to ingest.udpPorts.
  radios: []
  # Who may reach the metrics.
  scrapers: []
  # Egress rules, for Kafka, feeds and collectors. With any, nothing else is reached but DNS and the release's own pods.
  egress: []

# The first two need the Prometheus Operator. `labels` are what it, or Grafana's sidecar, selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

alerts:
  enabled: false
  labels: {}
  # The 95th percentile from the end of speech to its event.
  lagSeconds: 2
  # Of silence from a radio. A receiver that sends nothing while its squelch is closed may need hours.
  radioSeconds: 3600

dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
