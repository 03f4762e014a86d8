"""The labels that identify things, and the label values that form closed sets."""

from enum import Enum

MODEL_KEY = ("cluster", "namespace", "model")
SLO_KEY = (*MODEL_KEY, "slo")
POD_KEY = ("cluster", "namespace", "pod")

# Labels that rules and alerts set themselves, so a spec's routing labels may not.
RESERVED = frozenset(
    {*SLO_KEY, "alertname", "alertstate", "severity", "owner", "pod", "version", "node", "job", "instance"}
    | {"entry", "position", "kind", "page", "scale_to_zero", "window", "action", "of"}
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
