apiVersion: triton-obs/v1
models:
  - name: classifier  # two versions
    owner: search
    availability: 99.99%
    latency: {target: 95%, under: 200ms}
  - name: pipeline  # an ensemble
    owner: search
    availability: 99.9%
  - name: chat  # streams
    owner: assistant
    availability: 99.5%
