"""What the exporter serves about Triton, its models and itself."""

from triton_obs.series.metric import Metric

_VERSION = ("model", "version")

SLO_EVENTS = Metric(
    "triton_slo_events_total",
    "counter",
    (*_VERSION, "slo"),
    "Events that the SLO judges. Absent while blind.",
)
SLO_BAD_EVENTS = Metric(
    "triton_slo_bad_events_total", "counter", (*_VERSION, "slo"), "Events that broke the SLO's promise."
)
SLO_SOURCE = Metric(
    "triton_slo_source_info",
    "gauge",
    (*_VERSION, "slo", "source", "accuracy", "reason"),
    "Where the SLO's counts come from, how far to trust them, and why they are no better.",
)

REQUESTS = Metric("triton_requests_total", "counter", (*_VERSION, "outcome"), "Requests by outcome.")
REQUEST_DURATION = Metric(
    "triton_request_duration_seconds",
    "histogram",
    _VERSION,
    "Time in Triton of each request, from Triton's histogram, vLLM's, or traces.",
)
REQUEST_DURATION_QUANTILE = Metric(
    "triton_request_duration_quantile_seconds",
    "gauge",
    (*_VERSION, "percentile"),
    "One pod's percentiles (50, 95, 99) over the last minute, from Triton's summary. Never average them.",
)

SERVER_UP = Metric("triton_server_up", "gauge", (), "1 if Triton answers, 0 if it does not or has left.")
MODEL_UP = Metric(
    "triton_model_up", "gauge", ("model",), "1 if some version is ready and no probe of the model fails."
)
MODEL_STATE = Metric(
    "triton_model_state", "gauge", (*_VERSION, "state"), "1 for the version's current state."
)
PROBE_SUCCESS = Metric("triton_probe_success", "gauge", ("model",), "1 if the last probe passed.")

SPEC_INFO = Metric(
    "triton_exporter_spec_info", "gauge", ("digest",), "The spec that this Triton is judged by."
)
