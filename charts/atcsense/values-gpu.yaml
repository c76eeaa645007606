# Runs the acoustic model on a GPU, in NVIDIA's Triton image. Copy that image to your registry, or set NVIDIA's in
# triton.image.registry. This file is rendered and validated in tests, but has never run on a GPU.
triton:
  image:
    repository: nvidia/tritonserver
    tag: 26.12-py3
  gpu: true
  instances: 2
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 8Gi, nvidia.com/gpu: 1}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
