"""The series of one physical GPU: power, heat and faults."""

from collections import defaultdict

from triton_obs.exporter.gpu.reading import MAX_WATTS, Field, Reading, Readings, best, by_source
from triton_obs.exporter.gpu.steps import Steps, rise
from triton_obs.exporter.gpu.xid import fault_of, new_xids
from triton_obs.exporter.ledger import Ledger
from triton_obs.series import gpu as series
from triton_obs.series.gpu import Ecc, Throttle

_GAUGES = {
    Field.POWER: series.POWER,
    Field.POWER_LIMIT: series.POWER_LIMIT,
    Field.TEMPERATURE: series.TEMPERATURE,
    Field.ROW_REMAP_FAILED: series.ROW_REMAP_FAILED,
}
_EVENTS = {
    Field.ECC_CORRECTABLE: (series.ECC_ERRORS, Ecc.CORRECTABLE),
    Field.ECC_UNCORRECTABLE: (series.ECC_ERRORS, Ecc.UNCORRECTABLE),
    Field.ROWS_CORRECTABLE: (series.REMAPPED_ROWS, Ecc.CORRECTABLE),
    Field.ROWS_UNCORRECTABLE: (series.REMAPPED_ROWS, Ecc.UNCORRECTABLE),
}
_THROTTLE_BITS = {
    Throttle.POWER_CAP: 0x4,
    Throttle.HARDWARE_SLOWDOWN: 0x8,
    Throttle.THERMAL: 0x20 | 0x40,
    Throttle.POWER_BRAKE: 0x80,
}
_THROTTLE_TIMERS = {Throttle.POWER_CAP: Field.POWER_THROTTLED, Throttle.THERMAL: Field.THERMAL_THROTTLED}
_SOURCE_LAG = 300.0  # seconds; dcgm-exporter repeats its values between collections, then catches up


class Card:
    def __init__(self, node: str, uuid: str) -> None:
        self._labels = (node, uuid)
        self._counters: defaultdict[Field, Steps[float]] = defaultdict(Steps)
        self._last_read: dict[Field, float] = {}
        self._xids: Steps[Reading] = Steps()
        self._xid_codes: set[int] = set()

    def record(self, readings: Readings, now: float, elapsed: float, ledger: Ledger) -> float | None:
        """Returns the joules used since the last cycle, if known."""
        for of, metric in _GAUGES.items():
            if (value := best(readings, of)) is not None:
                ledger.set(metric, self._labels, value)
        for of, (metric, kind) in _EVENTS.items():
            if (events := self._increment(readings, of, now)) is not None:
                ledger.add(metric, (*self._labels, kind.value), events)
        self._record_throttling(readings, now, elapsed, ledger)
        self._record_xids(readings, ledger)
        joules = self._energy(readings, now, elapsed)
        if joules is not None:
            ledger.add(series.ENERGY, self._labels, joules)
        return joules

    def _increment(self, readings: Readings, of: Field, now: float, most_a_second: float = 0) -> float | None:
        values = by_source(readings, of)
        if not values:
            return None
        step = self._counters[of].step(values)
        since, self._last_read[of] = now - self._last_read.get(of, now), now
        if step is None:
            return 0
        increment = rise(*step)
        return 0 if most_a_second and increment > most_a_second * (since + _SOURCE_LAG) else increment

    def _energy(self, readings: Readings, now: float, elapsed: float) -> float | None:
        joules = self._increment(readings, Field.ENERGY, now, MAX_WATTS)
        if joules is not None:
            return joules
        watts = best(readings, Field.POWER)  # cards before Volta count no energy
        if watts is None:
            return None
        self._counters.pop(Field.ENERGY, None)  # or a counter that returned would count this time again
        return watts * elapsed

    def _record_throttling(self, readings: Readings, now: float, elapsed: float, ledger: Ledger) -> None:
        mask = best(readings, Field.THROTTLE_REASONS)
        for reason, bits in _THROTTLE_BITS.items():
            timer = _THROTTLE_TIMERS.get(reason)
            seconds = self._increment(readings, timer, now, 1) if timer else None
            if seconds is None and mask is not None:
                seconds = elapsed if int(mask) & bits else 0
                if timer:
                    self._counters.pop(timer, None)
            if seconds is not None:
                ledger.add(series.THROTTLED, (*self._labels, reason.value), seconds)

    def _record_xids(self, readings: Readings, ledger: Ledger) -> None:
        # NVML first, for once: it hears every event, while dcgm-exporter's default shows only the last code.
        watchers = {}
        if "nvml" in readings and readings["nvml"].xid_totals is not None:
            watchers["nvml"] = readings["nvml"]
        if "dcgm" in readings:
            watchers["dcgm"] = readings["dcgm"]
        step = self._xids.step(watchers)
        errors = new_xids(*step) if step else {}
        self._xid_codes.update(errors)
        for code in sorted(self._xid_codes):
            ledger.add(
                series.XID_ERRORS, (*self._labels, str(code), fault_of(code).value), errors.get(code, 0)
            )
