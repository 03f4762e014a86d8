"""The series that are recorded for the operational alerts. docs/alerts.md describes each."""

# What an entry states.
THRESHOLD = "triton_entry:threshold:value"
RUNBOOK = "triton_entry:runbook:info"

# Whose things are.
MODEL_OWNER = "triton_model:owner:info"
MODEL_WORKLOAD = "triton_model:workload_last_seen:timestamp_seconds"
PODS = "triton_pod:workload:info"
PAGING_GPUS = "triton_gpu:paging:info"

# Present only while something happens, so that reading them over a long range costs nothing.
OUTAGE = "triton_model:replicas_down:count"
QUEUE_AT_LIMIT = "triton_model:queue_at_limit:ratio"
LOADS = "triton_model:loads:increase2m"
LOADING_SINCE = "triton_model:loading_since:timestamp_seconds"
DRIFTING_SINCE = "triton_model:drifting_since:timestamp_seconds"
GPU_FAULTS = "triton_gpu:faults:increase5m"

# The latency baseline.
LATENCY_SAMPLE = "triton_model:p99_seconds:sample"
LATENCY_BASELINE = "triton_model:p99_seconds:median1d"
