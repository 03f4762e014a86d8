"""Adds the sidecar to workload manifests, and takes it out again."""
