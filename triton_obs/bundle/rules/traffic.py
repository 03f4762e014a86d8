"""Rules for each model's request rates and latency over the last five minutes.

They read only the exporter's series, so they wait for no other rule.
"""

from collections.abc import Iterable

from triton_obs.bundle.promql import labels, query, select
from triton_obs.bundle.rule_file import Record, RuleFile
from triton_obs.bundle.rules.terms import MODEL
from triton_obs.series import exported, models, traffic
from triton_obs.series.labels import MODEL_KEY, Outcome, SloSource
from triton_obs.spec.model import Kind

REPLICA_KEY = (*MODEL_KEY, "version", "pod")
HISTOGRAMS: dict[Kind, str] = {
    "latency": exported.REQUEST_DURATION.name,
    "first_response": exported.FIRST_RESPONSE_DURATION.name,
}
_WINDOW = "5m"


def traffic_file() -> RuleFile:
    rules = [
        Record(traffic.REQUEST_RATE, _rate(exported.REQUESTS, "outcome")),
        *(
            Record(
                traffic.LATENCY,
                percentile(kind, rank, by=MODEL_KEY, window=_WINDOW),
                {"kind": kind, "percentile": rank},
            )
            for kind in HISTOGRAMS
            for rank in traffic.PERCENTILES
        ),
        Record(traffic.MEAN_TIME, _mean(_rate(models.REQUEST_TIME)), {"phase": traffic.WHOLE_REQUEST}),
        Record(traffic.MEAN_TIME, _mean(_rate(models.PHASE_TIME, "phase"))),
    ]
    return RuleFile("50-traffic", "Each model's request rates and latency, for dashboards and alerts.", rules)


def percentile(kind: Kind, rank: str, *matchers: str, by: Iterable[str], window: str) -> str:
    """A percentile for each `source` that has requests. Their maximum is never below the pooled one."""
    histogram = HISTOGRAMS[kind]
    terms = {"by": labels(by, "source"), "replica": labels(REPLICA_KEY), "window": window}
    from_buckets = query(
        """
        max by <<by>> (
          # Buckets add up only among series with the same edges. An idle model has no percentile.
          histogram_quantile(<<quantile>>, sum by <<by_bucket>> (
            max by <<replica_bucket>> (rate(<<buckets>>[<<window>>]))
          )) >= 0
        )
        """,
        quantile=f"{float(rank) / 100:g}",
        by_bucket=labels(by, "source", "edges", "le"),
        replica_bucket=labels(REPLICA_KEY, "source", "edges", "le"),
        buckets=select(f"{histogram}_bucket", *matchers),
        **terms,
    )
    if kind != "latency" or rank not in traffic.PERCENTILES:
        return from_buckets
    return query(
        """
        <<from_buckets>>
        # Quantiles cannot be merged, so of the pods that have only a summary the slowest speaks.
        or max by <<by>> (label_replace(
          <<summary>>
          unless on <<replica>> rate(<<count>>[<<window>>]) > 0,
          "source", "<<source>>", "", ""
        ))
        """,
        from_buckets=from_buckets,
        summary=select(exported.REQUEST_DURATION_QUANTILE, *matchers, percentile=rank),
        count=select(f"{histogram}_count", *matchers),
        source=SloSource.SUMMARY,
        **terms,
    )


def _rate(counter: object, *kept: str) -> str:
    # Of several observers of one pod, the highest speaks for it.
    each_pod = f"max by {labels(REPLICA_KEY, kept)} (rate({counter}[{_WINDOW}]))"
    return f"sum by {labels(MODEL_KEY, kept)} ({each_pod})"


def _mean(seconds: str) -> str:
    successes = _rate(select(exported.REQUESTS, outcome=Outcome.SUCCESS))
    return f"{seconds}\n/ on {MODEL} group_left () ({successes} > 0)"
