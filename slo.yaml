# The default spec: it measures every model and wakes nobody.
apiVersion: triton-obs/v1
models:
  - name: "*"
    page: false
    availability: 99%
    uptime: 99%
