# Everything in the gateway's pod. It cannot be scaled, and an upgrade is a short outage.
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
