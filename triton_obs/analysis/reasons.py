"""The exporter's reasons for an SLO's source, in words, and what would give it a better one."""

from collections.abc import Mapping
from dataclasses import dataclass

from triton_obs.series.labels import Reason
from triton_obs.spec.model import Kind
from triton_obs.triton.release import Release

PYTHON_BACKENDS = ("python", "vllm")  # Triton sees only the hand-off of their streams
SUMMARIES = "--metrics-config=summary_latencies=true"
HISTOGRAMS = "--metrics-config=histogram_latencies=true"
RESTRICTED = "If Triton runs with --http-restricted-api, send its header with --triton-header-file."

_CAUSES: dict[str, str] = {
    Reason.NONE: "",
    Reason.REJECTIONS_UNSEEN: "a full queue's refusals are in no counter",
    Reason.RETURNED_ERRORS_UNSEEN: "errors that a Python model returns pass as successes",
    Reason.WHOLE_MILLISECONDS: "the bucket lets through up to 1ms more than the threshold",
    Reason.SAMPLED: "only some requests are traced",
    Reason.INTERPOLATED: "interpolated between quantiles",
    Reason.CONFIG_UNKNOWN: "the model's configuration cannot be read, and it may stream or be an ensemble",
    Reason.NO_BUCKET_EDGE: "the histogram has no bucket at the threshold",
    Reason.COUNTERS_ONLY: "Triton gives only a mean for it",
    Reason.HANDED_OFF: "Triton sees only the hand-off to a streaming Python model",
    Reason.COUNTERS_FROZEN: "Triton's counters stand still",
    Reason.METRICS_DOWN: "Triton's metrics cannot be read",
    Reason.NOT_LOADED: "the model is not loaded",
    Reason.TRITON_DOWN: "Triton does not answer",
}
_REMEDIES: dict[str, str] = {
    Reason.CONFIG_UNKNOWN: (
        f"Let the exporter reach Triton's HTTP API (--triton). {RESTRICTED} "
        "A new exporter needs a few polls to read hundreds of models."
    ),
    Reason.COUNTERS_FROZEN: "Start Triton without --metrics-config=counter_latencies=false.",
    Reason.METRICS_DOWN: "Start Triton with --allow-metrics=true, and check the exporter's --triton-metrics.",
}


@dataclass(frozen=True)
class Serving:
    """How a model is served, as far as that decides a remedy."""

    release: Release | None = None
    streams: bool = False
    caches: bool = False
    backend: str = ""

    @classmethod
    def of(cls, model_info: Mapping[str, str], release: Release | None) -> "Serving":
        """From the labels of the exporter's series about the model, if it has one."""
        streams, caches = (model_info.get(flag) == "true" for flag in ("streaming", "cache"))
        return cls(release, streams, caches, model_info.get("backend", ""))


def cause(reason: str) -> str:
    """A newer exporter's reason is given as it is spelled."""
    return _CAUSES.get(reason, reason.replace("_", " "))


def remedy(reason: str, kind: Kind, serving: Serving, nearest_edges: str = "") -> str:
    """Empty where nothing needs doing."""
    if reason == Reason.NO_BUCKET_EDGE:
        return (
            f"Set `under` to {nearest_edges.replace(',', ' or ')}, or give the model the buckets that "
            "`generate` writes to triton/model_metrics/."
        )
    if reason == Reason.HANDED_OFF and kind == "availability":
        return "Use `uptime` with `probe: true`, or a `custom` objective on a gateway's counters."
    if reason in (Reason.HANDED_OFF, Reason.COUNTERS_ONLY):
        ways = ", or ".join(_ways_to_time(kind, serving, handed_off=reason == Reason.HANDED_OFF))
        return f"{ways[0].upper()}{ways[1:]}."
    return _REMEDIES.get(reason, "")


def how_to_trace(release: Release | None) -> str:
    how = "trace every request to the exporter's --otlp-listen (docs/traces.md)"
    safe = release is not None and not release.crashes_under_tracing
    return how if safe else f"on Triton 25.04 or later {how}"


def _ways_to_time(kind: Kind, serving: Serving, *, handed_off: bool) -> list[str]:
    ways, release = [], serving.release
    if serving.backend == "vllm":
        ways.append("set the model's parameter REPORT_CUSTOM_METRICS to true")
    first_of_many = kind == "first_response" and (serving.streams or handed_off)
    if first_of_many:
        ways.append(f"start Triton (24.11 or later) with {HISTOGRAMS}")
    elif not handed_off:
        if release and release.has_histogram_for_all_models and not serving.streams:
            ways.append(f"start Triton with {HISTOGRAMS}")
        also = " and turn off the model's response cache, which hides the summary" if serving.caches else ""
        ways.append(f"start Triton with {SUMMARIES}{also}")
    return [*ways, how_to_trace(release)]
