"""One model's recent series, read on first use."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from triton_obs.analysis.prometheus import Prometheus
from triton_obs.analysis.replicas import NOW, Grid, Lines
from triton_obs.analysis.scope import Model, one_of
from triton_obs.bundle.promql import select
from triton_obs.series import exported
from triton_obs.series.metric import Metric
from triton_obs.spec.model import MINUTE

_POINTS = 360
_USUAL_SCRAPE = 30
_STALE_AFTER = 3 * MINUTE


def grid_for(prometheus: Prometheus, model: Model, at: int, history: int) -> Grid:
    """As fine as the scrapes allow, over as much of the history as the model has."""
    up = select(exported.MODEL_UP, **model.labels())
    coarse = math.ceil(history / _POINTS)
    seen = prometheus.query_range(f"group({up})", at - history // coarse * coarse, at, coarse)
    span = min(history, at - int(seen[0].times[0]) + coarse) if seen else history
    last = int(seen[0].times[-1]) if seen else at
    scrapes = prometheus.api("query", query=f"{up}[5m]", time=last)["result"] or ()
    gaps = [gap for row in scrapes for gap in np.diff([time for time, _ in row["values"]])]
    scrape = round(float(np.median(gaps))) if gaps else _USUAL_SCRAPE
    step = max(1, scrape, math.ceil(span / _POINTS))
    return Grid(prometheus, at, step, max(3, span // step + 1))


@dataclass
class Case:
    grid: Grid
    model: Model
    _read: dict[str, Lines] = field(default_factory=dict)

    def of_model(self, metric: Metric) -> Lines:
        return self._cached(metric, select(metric, **self.model.labels()))

    def of_pods(self, metric: Metric) -> Lines:
        """Of the pods that have had the model, and of all their models."""
        return self._cached(metric, self._on_pods(metric))

    def of_kubernetes(self, name: str, *keep: str) -> Lines:
        read = self.grid.counter if name.endswith("_total") else self.grid.gauge
        return read(self._on_pods(name), ("pod", *keep))

    def recorded(self, name: str, *keep: str) -> Lines:
        return self.grid.gauge(select(name, **self.model.labels()), keep)

    def by_slo(self, name: str) -> dict[str, float]:
        """The latest value of a recorded series for each SLO. Empty where the rules are not loaded."""
        lines = self.recorded(name, "slo")
        return {labels["slo"]: float(values[~np.isnan(values)][-1]) for labels, values in lines}

    @cached_property
    def pods(self) -> list[str]:
        return sorted({*self.of_model(exported.MODEL_UP).names("pod"), *self.requests.names("pod")})

    @cached_property
    def reporting(self) -> list[str]:
        """The pods of which an exporter speaks now. A store without staleness marks repeats old words."""
        polls = self.of_pods(exported.LAST_POLL).seen(NOW)
        stale = {labels["pod"] for labels, values in polls if self.grid.end - values[-1] > _STALE_AFTER}
        return [pod for pod in self.of_model(exported.MODEL_UP).seen(NOW).names("pod") if pod not in stale]

    @cached_property
    def serving(self) -> list[str]:
        return self.now(exported.MODEL_UP).positive(NOW).names("pod")

    @property
    def requests(self) -> Lines:
        return self.of_model(exported.REQUESTS)

    def now(self, metric: Metric) -> Lines:
        return self.of_model(metric).where(pod=self.reporting).seen(NOW)

    def label_of_pods(self, metric: Metric, label: str, pods: Collection[str], span: slice) -> list[str]:
        return [name for name in self.of_pods(metric).where(pod=pods).seen(span).names(label) if name]

    def _on_pods(self, metric: object) -> str:
        cluster, namespace, _ = self.model
        return select(metric, one_of("pod", self.pods), cluster=cluster, namespace=namespace)

    def _cached(self, metric: Metric, expression: str) -> Lines:
        if expression not in self._read:
            self._read[expression] = self.grid.metric(metric, expression)
        return self._read[expression]
