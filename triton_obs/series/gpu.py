"""What the exporter serves about GPUs and where models run."""

from triton_obs.series.metric import Metric

_DEVICE = ("gpu_uuid", "mig_instance")

UTILIZATION = Metric(
    "triton_gpu_utilization_ratio", "gauge", _DEVICE, "Share of time that the whole device was busy."
)
MEMORY_USED = Metric("triton_gpu_memory_used_bytes", "gauge", _DEVICE, "Device memory in use by all tenants.")
PLACEMENT = Metric(
    "triton_model_placement_info",
    "gauge",
    ("model", "version", "node", *_DEVICE, "placement"),
    "A GPU on which the version runs (placement is known) or may run (unknown).",
)
