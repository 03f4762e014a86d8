"""The stretches of burning that an alert stood for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from triton_obs.analysis.history.indicator import BAD, EVENTS
from triton_obs.analysis.history.reader import History
from triton_obs.analysis.history.steps import CELL
from triton_obs.analysis.replay import Firing, Replay
from triton_obs.analysis.slos import Attainment, Slo
from triton_obs.series import alerts
from triton_obs.spec import burn
from triton_obs.spec.model import MINUTE, Spec


@dataclass(frozen=True)
class Incident:
    slo: Slo
    start: int
    end: int
    firing: Firing  # the first
    events: float
    bad: float
    budget_spent: float  # of the period's


def incidents(spec: Spec, history: History, attainments: list[Attainment]) -> list[Incident]:
    """The worst first. An incident runs from the first bad minute of a stretch of burning to its last."""
    found = [(each, list(_stretches(spec, history, each.slo))) for each in attainments if each.bad]
    # The cells that decide an alert need not be those in which its incident began and ended.
    ends = {
        each.slo.indicator: history.cells_at(
            at + offset for start, end, _ in stretches for at in (start, end) for offset in (-CELL, 0, CELL)
        )
        for each, stretches in found
        if stretches
    }
    history.refine(ends)
    measured = (
        incident for each, stretches in found if stretches for incident in _measured(spec, history, each)
    )
    return sorted(measured, key=lambda incident: -incident.budget_spent)


def _measured(spec: Spec, history: History, found: Attainment) -> Iterator[Incident]:
    record = history.records[found.slo.indicator]
    totals = record.running()
    for start, end, firing in _stretches(spec, history, found.slo):
        first = record.minute(start)
        bad_minutes = np.flatnonzero(np.diff(totals[BAD, first : record.minute(end) + 1]) > 1e-6)
        if len(bad_minutes):
            since, until = int(bad_minutes[0]), int(bad_minutes[-1]) + 1
            counts = np.round(totals[:, first + until] - totals[:, first + since], 3)
            events, bad = float(counts[EVENTS]), float(counts[BAD])
            spent = found.budget_spent(bad) or 0.0
            yield Incident(
                found.slo, start + since * MINUTE, start + until * MINUTE, firing, events, bad, spent
            )


def _stretches(spec: Spec, history: History, slo: Slo) -> Iterator[tuple[int, int, Firing]]:
    period = history.period
    replay = Replay(spec, slo, history.records[slo.indicator], period)
    firings = replay.firings()
    fast = [firing for firing in firings if firing.alert == alerts.SLO_FAST_BURN]
    taken: list[tuple[int, int]] = []

    def free(start: int, end: int) -> tuple[int, int]:
        """No bad event belongs to two incidents."""
        return max(period.start, start, *(until for _, until in taken if until <= end)), min(end, period.end)

    for start, end in replay.spans(replay.still_burning()) if fast else ():
        if first := next((firing for firing in fast if start <= firing.start < end), None):
            taken.append(free(start - burn.RECENT_WINDOW, end))
            yield (*taken[-1], first)
    # A ticket opens long after its cause, though never later than its longest window.
    longest = max(tier.long for tier in burn.tiers(spec) if tier.action == "ticket")
    for firing in firings:
        if firing.alert == alerts.SLO_SLOW_BURN and not firing.inhibited:
            began = replay.over_budget_since(firing.start, longest)
            if not any(start < firing.end and firing.start < end for start, end in taken):
                taken.append(free(began, firing.end))
                yield (*taken[-1], firing)
