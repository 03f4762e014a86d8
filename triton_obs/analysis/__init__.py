"""Questions put to Triton and Prometheus."""
