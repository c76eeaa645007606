# A default install needs nothing else in the cluster, and serves gRPC. See docs/deploying.md.

# The prefix of resource names. Default: the release name, plus "-atcsense" unless it already contains that.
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
  # A Secret with the key `token`. Default: the chart generates one, and keeps it across upgrades.
  existingSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt. The certificate must name *.NAMESPACE.svc.CLUSTER_DOMAIN.
  secretName: ""
  # Require a client certificate that is signed by the CA in ca.crt.
  mutual: false

site:
  # The site file's text: --set-file site.toml=site.toml. Changes apply without a restart.
  toml: ""
  # Flight lists that the site file refers to, by file name.
  files: {}
  # Instead of `toml` and `files`: any volume that contains site.toml, such as {secret: {secretName: site}}.
  volume: {}
  # Run `atcsense site check` before each install and upgrade. The volume must exist by then.
  check: true

model:
  # A volume with a bundle from `atcsense models build`, such as {persistentVolumeClaim: {claimName: models}}.
  # Default: the bundle in the image.
  volume: {}
  subPath: ""

kafka:
  # HOST:PORT,HOST:PORT. Setting this enables the worker and the job that creates the topics.
  brokers: ""
  prefix: atcsense
  # Use TLS with the public CAs. Setting any of the three Secrets below also enables TLS.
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
    # The partition count of the transmissions topic, which is also the maximum number of workers.
    partitions: 24
    # The replication factor. 0 means 3, or the number of brokers if that is less.
    replication: 0

service:
  type: ClusterIP
  port: 50051
  annotations: {}
  labels: {}
  # For the types NodePort and LoadBalancer. Defaults: any free node port, and Cluster.
  nodePort: 0
  externalTrafficPolicy: ""
  # For the type LoadBalancer.
  loadBalancerIP: ""
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# Defaults for every component. Each key can be overridden under a component.
common:
  replicas: 1
  # min_confidence, threads, max_streams, max_calls, flights, otlp and log_level.
  settings:
    # Concurrent recognitions in a pod. If unset, it would be derived from the node's cores, not the pod's CPU request.
    threads: 8
  # How long a terminating pod may take to finish the work in progress.
  drainSeconds: 25
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    # The target utilisation, as a percentage of the CPU request.
    cpuPercent: 70
  # Lets a node drain evict only one replica at a time.
  disruptionBudget: true
  # Spreads replicas over zones: preferred, required (every node needs topology.kubernetes.io/zone) or none.
  zoneSpread: preferred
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

# A disabled stage runs inside the gateway and the worker.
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

# Without Kafka the flight pool is only in memory, so there must be one replica.
correction:
  enabled: true
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# With Kafka, one replica publishes and the others are standbys. Without Kafka there must be one. It never autoscales.
follow:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}

# Stores events and their audio for searches. With Kafka it is a pod. Without Kafka it runs inside the gateway, and needs
# follow.enabled: false, as in values-one-pod.yaml.
archive:
  enabled: false
  days: 30
  audio: true
  # The size limit on a volume, beyond which the oldest audio is deleted. The claim is a quarter larger.
  megabytes: 20480
  # Default: the cluster's default class.
  storageClass: ""
  # Any volume, instead of the PersistentVolumeClaim that the chart creates. SQLite does not support network file systems.
  volume: {}
  # Instead of a volume: a Secret whose key `url` is postgresql://USER:PASSWORD@HOST/DATABASE. There is no size limit.
  postgresSecret: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# When disabled, recognition and understanding run their models in their own processes.
triton:
  enabled: true
  image:
    # Defaults: the registry and the tag of `image`.
    registry: ""
    repository: atcsense-triton
    tag: ""
  # A Secret with tls.crt, tls.key and ca.crt, for mutual TLS between Triton and its callers only. The certificate must be
  # valid for server and client authentication, and name Triton's Service by its fully qualified name.
  # Default: the chart generates one, and keeps it across upgrades.
  existingSecret: ""
  # Instances of the acoustic model in each pod. On a CPU each uses one core.
  instances: 1
  # Use the onnxruntime backend, which NVIDIA's image has and ours does not.
  native: false
  # Run the acoustic model on the GPU, in float32. Implies native.
  gpu: false
  extraArgs: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

# Runs only with Kafka.
worker:
  enabled: true
  # Scale on Kafka consumer lag instead of CPU, between autoscaling.minReplicas and maxReplicas. Needs KEDA.
  keda:
    enabled: false
    # The target number of unprocessed transmissions per replica.
    lagThreshold: 20
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Receives the site file's radios and feeds. `common.replicas` does not apply: set `replicas: 2` here for a redundant pair.
ingest:
  enabled: false
  # The ports of its rtp:// and airband:// radios and UDP feeds.
  udpPorts: []
  # Takes the keys of the top-level `service`, except `port` and `nodePort`. Each replica has its own Service.
  service:
    type: ClusterIP
    annotations: {}
    # The node port of each UDP port, such as {"5004": 30004}.
    nodePorts: {}
    # Overrides for each replica's Service, in order, such as [{loadBalancerIP: 192.0.2.1}, {loadBalancerIP: 192.0.2.2}].
    perReplica: []
  # For multicast, which a Service does not forward.
  hostNetwork: false
  # For probes and metrics. With hostNetwork it must be free on the node.
  adminPort: 9464
  spool:
    megabytes: 1024
    # Default: the cluster's default class.
    storageClass: ""
    # Any volume, instead of the PersistentVolumeClaim that the chart creates.
    volume: {}
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# Suspended CronJobs, which run only on demand: kubectl create job load --from=cronjob/NAME-loadtest-grpc
loadtest:
  enabled: true
  frequencies: 8
  seconds: 60
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# Only the release's pods can reach its stages and Triton. The lists contain NetworkPolicy peers; an empty list allows all.
networkPolicy:
  enabled: true
  # Peers that may connect to the gateway.
  clients: []
  # Peers that may send to ingest.udpPorts.
  radios: []
  # Peers that may scrape the metrics.
  scrapers: []
  # Egress rules, for Kafka, PostgreSQL, feeds and collectors. If any is set, the only other egress is to DNS and the
  # release's pods.
  egress: []

# serviceMonitor and alerts need the Prometheus Operator. `labels` must match its selectors, or Grafana's sidecar's.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

alerts:
  enabled: false
  labels: {}
  # The threshold for the 95th percentile of the latency from the end of speech to its event.
  lagSeconds: 2
  # The threshold for the time without data from a radio.
  # A receiver that sends nothing while its squelch is closed may need hours.
  radioSeconds: 3600

dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
