# Runs every stage in the gateway's pod. It cannot be scaled, and an upgrade causes a short outage.
# Add --set archive.enabled=true to keep events, audio, flights and clearances on a volume.
gateway:
  settings: {threads: 2}
  resources:
    requests: {cpu: "1", memory: 768Mi}
    limits: {memory: 2Gi}
features: {enabled: false}
recognition: {enabled: false}
understanding: {enabled: false}
correction: {enabled: false}
follow: {enabled: false}
triton: {enabled: false}
