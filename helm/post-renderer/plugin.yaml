# Helm 4 takes a post-renderer only as a plugin: helm plugin install ./helm/post-renderer
apiVersion: v1
type: postrenderer/v1
name: triton-obs
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: triton-obs
