"""The demo's tables. Every number but the client's own is read from Prometheus."""

from dataclasses import dataclass

from rich.table import Table
from rich.text import Text

from triton_obs.demo.client import Client
from triton_obs.demo.prometheus import Alert, Prometheus
from triton_obs.demo.screen import table
from triton_obs.series import exported, recorded
from triton_obs.spec.model import Spec
from triton_obs.spec.units import format_percent


@dataclass(frozen=True)
class Tally:
    requests: int
    failed: int


Tallies = dict[tuple[str, ...], Tally]  # by model and version


def slo_table(spec: Spec, prometheus: Prometheus) -> Table:
    burn_rate = f'{recorded.BURN_RATE}{{window="1h"}}'
    events, bad_events, burns, budgets = (
        _sum_by(prometheus, str(series), "model", "slo")
        for series in (exported.SLO_EVENTS, exported.SLO_BAD_EVENTS, burn_rate, recorded.BUDGET_REMAINING)
    )
    result = table(("model", "SLO"), ("target", "events", "bad", "good", "burn 1h", "budget"))
    result.caption = "Counts are live. Burn is worked out every minute, budget left every two."
    result.caption_justify = "left"
    for entry in spec.entries:
        for objective in entry.objectives:
            key = (entry.name, objective.slo)
            total, bad = events.get(key), bad_events.get(key)
            good = 1 - bad / total if total and bad is not None else None
            result.add_row(
                *key,
                format_percent(objective.target),
                _cell("{:,.0f}", total),
                _cell("{:,.0f}", bad),
                _cell("{:.1%}", good),
                _cell("{:,.1f}x", burns.get(key)),
                _cell("{:,.0%}", budgets.get(key)),
                style="dim" if good is None else "green" if good >= objective.target else "red",
            )
    return result


def _cell(template: str, value: float | None) -> str:
    return "-" if value is None else template.format(value)


def alert_table(alert: Alert) -> Table:
    result = Table.grid(padding=(0, 2))
    result.add_column(style="bold")
    result.add_column(overflow="fold")
    labels = ", ".join(f"{name}={value}" for name, value in alert.labels.items() if name != "alertname")
    for name, text in {"labels": labels, **alert.annotations}.items():
        result.add_row(name, Text(text.strip()))
    return result


def client_tallies(client: Client) -> Tallies:
    return {
        (model, str(version)): Tally(client.count(model, version), client.count(model, version, ok=False))
        for model, version in sorted({(call.model, call.version) for call in client.calls()})
    }


def measured_tallies(prometheus: Prometheus) -> Tallies:
    events, bad = (
        _sum_by(prometheus, f'{series}{{slo="availability"}}', "model", "version")
        for series in (exported.SLO_EVENTS, exported.SLO_BAD_EVENTS)
    )
    return {key: Tally(round(count), round(bad.get(key, 0))) for key, count in events.items()}


def comparison_table(sent: Tallies, measured: Tallies) -> Table:
    result = table(
        ("model", "version"), ("client\nsent", "triton-obs\ncounted", "client\nfailed", "triton-obs\nbad")
    )
    for key in sorted(sent.keys() | measured.keys()):
        ours, theirs = sent.get(key, Tally(0, 0)), measured.get(key, Tally(0, 0))
        counts = (ours.requests, theirs.requests, ours.failed, theirs.failed)
        result.add_row(*key, *(f"{count:,}" for count in counts), style=None if ours == theirs else "red")
    return result


def _sum_by(prometheus: Prometheus, selector: str, *labels: str) -> dict[tuple[str, ...], float]:
    samples = prometheus.query(f"sum by ({', '.join(labels)}) ({selector})")
    return {tuple(sample.labels[label] for label in labels): sample.value for sample in samples}
