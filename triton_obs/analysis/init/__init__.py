"""Drafts a spec from what a live Triton, or Prometheus's history, shows of each model."""
