apiVersion: triton-obs/v1
links:
  grafana: http://localhost:3000
  runbooks: http://localhost:9421
models:
  - name: "*"
    availability: 99.9%
    uptime: 99.9%
    latency: {target: 99%, under: 500ms}
