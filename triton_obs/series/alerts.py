"""The names of alerts, and their severities. Routes and dashboards find ours by PREFIX."""

PAGE = "critical"
TICKET = "warning"

PREFIX = "Triton"

# The values of an SLO alert's `kind` that are about slow calls and not failed ones, as a regular expression.
SLOWNESS = "latency|first_response"

# Of an SLO.
SLO_FAST_BURN = "TritonSLOFastBurn"
SLO_SLOW_BURN = "TritonSLOSlowBurn"
SLO_BUDGET_SPENT = "TritonSLOBudgetSpent"
SLO_UNMEASURED = "TritonSLOUnmeasured"

# Of a model.
MODEL_UNAVAILABLE = "TritonModelUnavailable"
LOAD_FAILING = "TritonModelLoadFailing"
LOAD_SLOW = "TritonModelLoadSlow"
RELOADING = "TritonModelReloading"
VERSION_DRIFT = "TritonModelVersionDrift"
PROBE_FAILING = "TritonProbeFailing"
QUEUE_FULL = "TritonQueueFull"
QUEUEING = "TritonQueueing"
LATENCY_REGRESSED = "TritonLatencyRegressed"

# Of a GPU or a node.
GPU_MEMORY_CRITICAL = "TritonGPUMemoryCritical"
GPU_MEMORY_LEAKING = "TritonGPUMemoryLeaking"
GPU_FAULT = "TritonGPUFault"
GPU_DEGRADED = "TritonGPUDegraded"
GPU_THROTTLED = "TritonGPUThrottled"
CPU_BOUND = "TritonCPUBound"

# Of a pod.
POD_CRASH_LOOPING = "TritonPodCrashLooping"
POD_OOM_KILLED = "TritonPodOOMKilled"
POD_PENDING = "TritonPodPending"
METRICS_MISSING = "TritonMetricsMissing"

# Of the measuring itself.
TELEMETRY_DROPPED = "TritonTelemetryDropped"
TRACING_UNSAFE = "TritonTracingUnsafe"
SPEC_MISMATCH = "TritonSpecMismatch"
FLEET_EXPORTER_LOST = "TritonFleetExporterLost"
FLEET_DISCOVERY_FAILING = "TritonFleetDiscoveryFailing"
