apiVersion: 1
providers:
  - {name: triton-obs, folder: Triton, type: file, options: {path: /var/lib/triton-obs}}
