# A start for a site with Kafka, the Prometheus Operator and a metrics server. Replace the names and addresses, and add
# --set-file site.toml=FILE.
image:
  registry: registry.example.com/atc

auth:
  existingSecret: atcsense-token
tls:
  secretName: atcsense-tls

kafka:
  brokers: kafka-0.example.com:9093,kafka-1.example.com:9093,kafka-2.example.com:9093
  caSecret: kafka-ca
  saslSecret: atcsense-kafka
  saslMechanism: SCRAM-SHA-512

common:
  replicas: 2

gateway:
  autoscaling: {enabled: true}
  resources:
    requests: {cpu: 500m}
recognition:
  autoscaling: {enabled: true}
  resources:
    requests: {cpu: 500m}
triton:
  instances: 2
  autoscaling: {enabled: true}
  resources:
    requests: {cpu: "2", memory: 1Gi}
    limits: {memory: 3Gi}
worker:
  autoscaling: {enabled: true}
  resources:
    requests: {cpu: 250m}

ingest:
  enabled: true
  udpPorts: [5004, 5006]
  spool: {megabytes: 8192}

networkPolicy:
  clients:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: atc}
  radios:
    - ipBlock: {cidr: 192.0.2.0/24}
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

serviceMonitor: {enabled: true}
alerts: {enabled: true}
dashboard: {enabled: true}
