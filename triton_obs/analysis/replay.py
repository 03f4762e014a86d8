"""The SLO alerts, evaluated each minute over history as the rules would have evaluated them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from triton_obs.analysis.history.indicator import BAD, BAD_AT_MOST, EVENTS, SECONDS, Indicator, Record
from triton_obs.analysis.history.reader import History
from triton_obs.analysis.history.steps import CELL, Mask
from triton_obs.analysis.period import Period
from triton_obs.analysis.prometheus import Floats
from triton_obs.analysis.slos import Slo
from triton_obs.series import alerts
from triton_obs.spec import burn
from triton_obs.spec.model import DAY, MINUTE, Spec

_NOISE = 1e-6  # of a count, from summing floats


@dataclass(frozen=True)
class Firing:
    alert: str
    severity: str
    start: int  # its first evaluation, or the period's first
    end: int  # the first evaluation without it, or the period's end
    ongoing: bool
    inhibited: bool  # from start to end, by the fast burn of its SLO, so nobody would have been told

    @property
    def seconds(self) -> int:
        return self.end - self.start


class _Window(NamedTuple):
    seconds: int
    clean_history: bool  # time without data counts as clean


@dataclass(frozen=True)
class _Condition:
    alert: str
    threshold: float
    windows: tuple[_Window, ...]  # all must burn, and the first must hold the least bad events


def read_what_decides(history: History, specs: Iterable[tuple[Spec, list[Slo]]]) -> None:
    """Reads minute by minute wherever that could move an alert. Elsewhere the cells prove the verdict."""
    wanted: dict[Indicator, Mask] = {}
    for spec, slos in specs:
        for slo in slos:
            mask = wanted.setdefault(slo.indicator, np.zeros(history.steps.count, bool))
            mask |= Replay(spec, slo, history.records[slo.indicator], history.period).deciding_cells()
    history.refine(wanted)


class Replay:
    def __init__(self, spec: Spec, slo: Slo, record: Record, period: Period) -> None:
        self._spec, self._slo, self._record, self._period = spec, slo, record, period
        self._conditions = list(_conditions(spec, slo))
        self._shortest = _recorded_window(spec, min(tier.short for tier in burn.tiers(spec)))
        opens = float(burn.slowest_page(spec).threshold(slo.objective.budget))
        self.keeps_paging = max(opens / burn.KEEP_PAGING_DIVISOR, 1)  # a burn rate
        self._cell_totals = np.pad(np.cumsum(record.cells, axis=1), ((0, 0), (1, 0)))

    def firings(self, bad: int = BAD) -> list[Firing]:
        """`bad` is the row of the bad events: BAD, or BAD_AT_MOST."""
        possible = [each for each in self._conditions if self._bounded(each, generous=True).any()]
        if not possible:
            return []
        never = np.zeros(self._record.steps.in_minutes().count + 1, bool)
        fast, slow, spent = (
            np.any([never, *(self._holds(each, bad) for each in possible if each.alert == alert)], axis=0)
            for alert in (alerts.SLO_FAST_BURN, alerts.SLO_SLOW_BURN, alerts.SLO_BUDGET_SPENT)
        )
        slow = _lately(slow, burn.HOLD["ticket"])
        if fast.any():
            burning = self.still_burning(bad)
            # An incident that paged opens no ticket once it has stopped.
            going_on = _lately(fast, burn.STILL_PAGING) & burning & (self._rate(self._shortest, bad) > 1)
            slow &= going_on | ~_lately(fast, burn.after_page(self._spec))
            fast = _lately(fast, burn.HOLD["page"]) & burning
        if spent.any() and self._slo.entry.is_glob:  # which forgets a model a day after it leaves
            spent &= self._sums(_Window(DAY, clean_history=False))[SECONDS] > _NOISE
        spent = ~_lately(~spent, burn.SPENT_PENDING + MINUTE)

        def fired(alert: str, minutes: Mask, severity: str = alerts.TICKET) -> Iterator[Firing]:
            last = self._period.end
            for start, end in self.spans(minutes):
                span = slice(self._record.minute(start), self._record.minute(end))
                covered = alert != alerts.SLO_FAST_BURN and bool(fast[span].all())
                yield Firing(alert, severity, start, min(end, last), ongoing=end > last, inhibited=covered)

        found = (
            *fired(alerts.SLO_FAST_BURN, fast, alerts.PAGE if self._slo.entry.page else alerts.TICKET),
            *fired(alerts.SLO_SLOW_BURN, slow),
            *fired(alerts.SLO_BUDGET_SPENT, spent),
        )
        return sorted(found, key=lambda firing: firing.start)

    def still_burning(self, bad: int = BAD) -> Mask:
        return self._rate(_Window(burn.RECENT_WINDOW, clean_history=False), bad) > self.keeps_paging

    @cached_property
    def running(self) -> Floats:
        return self._record.running()

    def spans(self, minutes: Mask) -> Iterator[tuple[int, int]]:
        """The times at which each run of evaluations within the period began, and was first over."""
        first, last = self._record.minute(self._period.start) + 1, self._record.minute(self._period.end)
        edges = np.flatnonzero(np.diff(minutes[first : last + 1], prepend=False, append=False))
        times = (self._period.start + (edges + 1) * MINUTE).tolist()
        return zip(times[::2], times[1::2], strict=True)

    def deciding_cells(self) -> Mask:
        wanted = np.zeros(self._record.steps.count, bool)
        first = (self._period.start - self._record.steps.start - burn.after_page(self._spec)) // CELL
        for condition in self._conditions:
            unsure = self._bounded(condition, generous=True)
            unsure[: max(first, 0)] = False
            if not unsure.any():
                continue
            windows = [window.seconds for window in condition.windows]
            if condition.alert == alerts.SLO_FAST_BURN:
                # A page also hangs on the last minutes, for as long as it is held.
                held = _lately(unsure, burn.HOLD["page"] + CELL, CELL)
                for cells in range(math.ceil(max(burn.RECENT_WINDOW, self._shortest.seconds) / CELL) + 1):
                    wanted |= _earlier(held, cells)
            else:
                unsure &= ~self._bounded(condition, generous=False)
            for cells in {0, *(w // CELL for w in windows), *(math.ceil(w / CELL) for w in windows)}:
                wanted |= _earlier(unsure, cells)
        return wanted

    def _holds(self, condition: _Condition, bad: int) -> Mask:
        holds = np.ones(self._record.steps.in_minutes().count + 1, bool)
        for window in condition.windows:
            counts = self._sums(window)
            holds &= self._burn(window, counts[bad], counts[EVENTS], counts[SECONDS]) > condition.threshold
            if window is condition.windows[0]:
                holds &= counts[bad] >= self._spec.burn.min_bad_events - _NOISE
        return holds

    def _bounded(self, condition: _Condition, *, generous: bool) -> Mask:
        """The cells in which the condition may hold at some minute or, if not generous, must at all."""
        holds = np.ones(self._record.steps.count, bool)
        totals, bad = self._cell_totals, BAD_AT_MOST if generous else BAD
        for window in condition.windows:
            # The cells that the window can touch, and those that it is sure to hold.
            most = _trailing(totals, math.ceil(window.seconds / CELL) + 1)[:, 1:]
            least = _trailing(totals, max(window.seconds // CELL - 1, 0))[:, :-1]
            raising, lowering = (most, least) if generous else (least, most)
            holds &= (
                self._burn(window, raising[bad], lowering[EVENTS], raising[SECONDS]) > condition.threshold
            )
            if window is condition.windows[0]:
                holds &= raising[bad] >= self._spec.burn.min_bad_events - _NOISE
        return holds

    def _sums(self, window: _Window) -> Floats:
        sums = _trailing(self.running, window.seconds // MINUTE)
        if window.seconds > burn.LONGEST_DIRECT_WINDOW:
            sums[:, 1:] = sums[:, :-1].copy()  # an evaluation's counts reach the long windows at the next one
        return sums

    def _rate(self, window: _Window, bad: int) -> Floats:
        counts = self._sums(window)
        return self._burn(window, counts[bad], counts[EVENTS], counts[SECONDS])

    def _burn(self, window: _Window, bad: Floats, events: Floats, seconds: Floats) -> Floats:
        share = bad / np.maximum(events, 1)
        if window.clean_history:
            share *= np.minimum(seconds / window.seconds, 1)
        rate: Floats = np.minimum(share, 1) / self._slo.budget
        return rate


def _recorded_window(spec: Spec, seconds: int) -> _Window:
    """The rules know the time observed only in the windows whose counts they record."""
    judged = any(tier.long == seconds for tier in burn.tiers(spec))
    return _Window(seconds, clean_history=judged or seconds > burn.LONGEST_DIRECT_WINDOW)


def _conditions(spec: Spec, slo: Slo) -> Iterator[_Condition]:
    for tier in burn.tiers(spec):
        direct = tier.long <= burn.LONGEST_DIRECT_WINDOW
        short = _Window(tier.short, clean_history=False) if direct else _recorded_window(spec, tier.short)
        yield _Condition(
            alerts.SLO_FAST_BURN if tier.action == "page" else alerts.SLO_SLOW_BURN,
            float(tier.threshold(slo.objective.budget)),
            (_Window(tier.long, clean_history=True), short),
        )
    yield _Condition(alerts.SLO_BUDGET_SPENT, 1, (_Window(spec.window, clean_history=True),))


def _trailing(totals: Floats, steps: int) -> Floats:
    """From running totals that start at zero, the sum of the last `steps` at each."""
    sums = totals.copy()
    if steps < totals.shape[1]:
        sums[:, steps:] -= totals[:, : totals.shape[1] - steps]
    return sums


def _lately(holds: Mask, seconds: int, step: int = MINUTE) -> Mask:
    """Where it held at some step of the last `seconds`."""
    totals = np.cumsum(np.append(0.0, holds))
    return _trailing(totals[None], math.ceil(seconds / step))[0, 1:] > 0


def _earlier(cells: Mask, by: int) -> Mask:
    return np.append(cells, np.zeros(by, bool))[by:]
