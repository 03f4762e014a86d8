"""Pages as Prometheus' text format, or as OpenMetrics, which alone can carry exemplars.

prometheus_client's renderer would cost more than all the rest of a cycle.
"""

from collections.abc import Iterable
from functools import lru_cache

from triton_obs.exporter.page import Exemplar, Histogram, Page
from triton_obs.series.metric import Metric

TEXT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"


def render(pages: Iterable[Page], *, openmetrics: bool = False) -> bytes:
    families: dict[str, list[str]] = {}
    for page in pages:
        identity = _pairs(("namespace", "pod"), (page.namespace, page.pod))
        known: dict[tuple[tuple[str, ...], tuple[str, ...]], str] = {}  # many families share a label set
        for metric, values, value, extra in page.samples:
            lines = families.get(metric.name)
            if lines is None:
                lines = families[metric.name] = [_header(metric, openmetrics)]
            labels = known.get((metric.labels, values))
            if labels is None:
                labels = known[metric.labels, values] = identity + _pairs(metric.labels, values)
            if extra:
                labels += _pairs(*zip(*extra, strict=True))
            if isinstance(value, Histogram):
                lines.append(_histogram(metric.name, labels, value, openmetrics))
            elif labels:
                lines.append(f"{metric.name}{{{labels[:-1]}}} {value:.15g}\n")
            else:
                lines.append(f"{metric.name} {value:.15g}\n")
    parts = ["".join(families.pop(name)).encode(errors="replace") for name in sorted(families)]
    return b"".join([*parts, b"# EOF\n"] if openmetrics else parts)


def _header(metric: Metric, openmetrics: bool) -> str:
    name = metric.name.removesuffix("_total") if openmetrics and metric.type == "counter" else metric.name
    return f"# HELP {name} {metric.help}\n# TYPE {name} {metric.type}\n"


def _pairs(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    """Each followed by a comma."""
    joined = "".join(values)
    if "\\" in joined or '"' in joined or "\n" in joined:
        values = tuple(one.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for one in values)
    if all(values):
        return _template(names) % values
    return "".join([f'{name}="{value}",' for name, value in zip(names, values, strict=True) if value])


@lru_cache(maxsize=256)
def _template(names: tuple[str, ...]) -> str:
    return "".join(f'{name}="%s",' for name in names)


def _histogram(name: str, labels: str, histogram: Histogram, openmetrics: bool) -> str:
    buckets = _buckets(histogram.edges) % histogram.counts
    if openmetrics and histogram.exemplars:
        buckets = "".join(map(_with_exemplar, buckets.splitlines(), histogram.exemplars))
    plain = f"{{{labels[:-1]}}}" if labels else ""
    return (
        buckets.replace("le=", f"{name}_bucket{{{labels}le=")
        + f"{name}_sum{plain} {histogram.sum:.15g}\n{name}_count{plain} {histogram.counts[-1]:.15g}\n"
    )


def _with_exemplar(line: str, exemplar: Exemplar | None) -> str:
    if exemplar is None:
        return f"{line}\n"
    return f'{line} # {{trace_id="{exemplar.trace_id}"}} {exemplar.value!r} {exemplar.timestamp:.3f}\n'


@lru_cache(maxsize=256)
def _buckets(edges: tuple[float, ...]) -> str:
    """A template of the lines, from `le` on."""
    # "1.0", not "1": Prometheus 3 stores it so, and Prometheus 2 stores it as written.
    return "".join(f'le="{bound}"}} %.15g\n' for bound in (*map(float, edges), "+Inf"))
