"""Fleet mode: one exporter for many Triton pods, which it finds through the Kubernetes API."""
