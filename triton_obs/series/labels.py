"""The labels that identify things, and the label values that form closed sets."""

from enum import Enum

MODEL_KEY = ("cluster", "namespace", "model")
SLO_KEY = (*MODEL_KEY, "slo")
POD_KEY = ("cluster", "namespace", "pod")

# Labels that rules and alerts set themselves, so a spec's routing labels may not.
RESERVED = frozenset(
    {*SLO_KEY, "alertname", "alertstate", "severity", "owner", "pod", "version", "node", "job", "instance"}
    | {"entry", "position", "kind", "page", "scale_to_zero", "window", "action", "of"}
    | {"workload", "container", "gpu_uuid", "mig_instance", "cause", "measure", "what"}
)

# The model or version that stands for all those beyond the series budget.
OTHER = "__other__"


class _Value(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Outcome(_Value):
    SUCCESS = "success"
    REJECTED = "rejected"  # timed out in the queue, or refused by a full one
    CANCELED = "canceled"
    BACKEND = "backend"
    OTHER = "other"  # also every failure of a release that gives no reason


class Accuracy(_Value):
    """How far an SLO's counts can be trusted."""

    EXACT = "exact"
    ESTIMATE = "estimate"
    UPPER_BOUND = "upper_bound"  # the true attainment is this or worse
    NONE = "none"  # unmeasured


class ModelState(_Value):
    READY = "ready"
    LOADING = "loading"
    UNAVAILABLE = "unavailable"
    UNLOADED = "unloaded"


class SloSource(_Value):
    COUNTERS = "counters"
    STATISTICS = "statistics"  # the statistics API, standing in for the counters
    HISTOGRAM = "histogram"
    VLLM = "vllm"
    TRACES = "traces"  # for availability, the counters plus the rejections that only traces show
    SUMMARY = "summary"
    NONE = "none"


class Reason(_Value):
    """Why an SLO's counts are no better."""

    NONE = "none"
    REJECTIONS_UNSEEN = "rejections_unseen"  # a full queue's refusals are in no counter
    RETURNED_ERRORS_UNSEEN = "returned_errors_unseen"  # a Python model's error responses pass as successes
    WHOLE_MILLISECONDS = "whole_milliseconds"  # the edge lets through up to 1 ms more than the threshold
    SAMPLED = "sampled"
    INTERPOLATED = "interpolated"
    CONFIG_UNKNOWN = (
        "config_unknown"  # the model may stream or be an ensemble, which changes what counts mean
    )
    NO_BUCKET_EDGE = "no_bucket_edge"
    COUNTERS_ONLY = "counters_only"
    HANDED_OFF = "handed_off"  # a streaming Python model: Triton sees only the hand-off
    COUNTERS_FROZEN = "counters_frozen"
    METRICS_DOWN = "metrics_down"
    NOT_LOADED = "not_loaded"
    TRITON_DOWN = "triton_down"


class LoadFailure(_Value):
    OUT_OF_MEMORY = "out_of_memory"
    STORAGE = "storage"
    BACKEND = "backend"  # missing, or unable to start
    DEPENDENCY = "dependency"  # an ensemble's step
    CONFIG = "config"
    MODEL_FILE = "model_file"
    MODEL_CODE = "model_code"
    DUPLICATE = "duplicate"
    OTHER = "other"


class ProbeFailure(_Value):
    NOT_LOADED = "not_loaded"
    ERROR = "error"
    SLOW = "slow"
    WRONG_OUTPUT = "wrong_output"
    NOT_SENT = "not_sent"  # access denied, or no input could be built: says nothing about the model
