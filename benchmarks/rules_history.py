"""Fills a Prometheus with the history that a full SLO window would have left, by remote write."""

import struct
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import requests

from triton_obs.series import exported, recorded
from triton_obs.spec.model import DAY, HOUR, MINUTE

SLOS = ("availability", "latency-50ms", "latency-200ms")
SCRAPE = 30
WINDOW = 30 * DAY
POD_RATE = {"events": 10, "bad": 0.005}  # a second
SLOTH_RATIO = "slo:sli_error:ratio_rate5m"

Labels = dict[str, str]


@dataclass(frozen=True)
class Family:
    """Series that share their samples."""

    labels: list[Labels]
    times: range
    value: Callable[[int], float]


def slo_keys(models: int) -> list[Labels]:
    return [
        {"namespace": "serving", "model": f"model-{n}", "slo": slo} for n in range(models) for slo in SLOS
    ]


def fill(url: str, models: int, pods: int) -> None:
    started = int(time.time())
    families = list(_history(models, pods, started))
    _write(url, families, until=started - HOUR)
    # Writing took minutes, so the last hour is written up to the time that it is by now.
    _write(url, list(_history(models, pods, started, int(time.time()))), since=started - HOUR)


def _history(models: int, pods: int, now: int, end: int = 0) -> Iterator[Family]:
    """Each series over the span that either tool's rules read. Counters run on for the length of the run."""
    keys = slo_keys(models)
    origin, end = now - 4 * DAY, end or now
    for of, counter in (("events", exported.SLO_EVENTS), ("bad", exported.SLO_BAD_EVENTS)):
        per_pod = [
            {
                "__name__": counter.name,
                "job": "triton-obs",
                "version": "1",
                "pod": name,
                "instance": name,
                **key,
            }
            for key in keys
            for name in (f"{key['model']}-{pod}" for pod in range(pods))
        ]
        times = range(now - 3 * DAY - HOUR, end + 9 * MINUTE, SCRAPE)
        yield Family(per_pod, times, lambda at, of=of: int((at - origin) * POD_RATE[of]))
    ratios = [{"__name__": SLOTH_RATIO, **key} for key in keys]
    yield Family(ratios, range(now - WINDOW, end, MINUTE), lambda _: POD_RATE["bad"] / POD_RATE["events"])

    for of, rate in (*((of, rate * pods) for of, rate in POD_RATE.items()), ("seconds", 1)):

        def family(name, times, seconds, of=of, rate=rate, **labels):
            series = [{"__name__": name, "of": of, **labels, **key} for key in keys]
            return Family(series, times, lambda at: rate * seconds(at))

        yield family(recorded.INCREASE, range(now - 3 * HOUR, end, MINUTE), lambda _: MINUTE)
        yield family(recorded.LAST_HOUR, range(now - WINDOW - 2 * HOUR, end, 30 * MINUTE), lambda _: HOUR)
        for name, window in (("6h", 6 * HOUR), ("3d", 3 * DAY), ("30d", WINDOW)):
            times = range(now - 13 * HOUR, end, 30 * MINUTE)
            yield family(recorded.WHOLE_HOURS, times, lambda _, window=window: window, window=name)
        for window in (WINDOW, 3 * DAY, 6 * HOUR):
            times = range(now - window - HOUR, now - window + HOUR, 2 * MINUTE)
            yield family(recorded.OPEN_HOURS, times, lambda at: HOUR + at % HOUR)


def _write(
    url: str, families: list[Family], since: int = 0, until: int = 1 << 62, step: int = 12 * HOUR
) -> None:
    """In order of time, so that Prometheus cuts blocks as it would have in operation."""
    encoded = [[_labels(labels) for labels in family.labels] for family in families]
    first, last = min(family.times[0] for family in families), max(family.times[-1] for family in families)
    for start in range(max(first, since), min(last + 1, until), step):
        for family, label_sets in zip(families, encoded, strict=True):
            times = [at for at in family.times if start <= at < min(start + step, until)]
            samples = b"".join(
                _field(2, b"\x09" + struct.pack("<d", family.value(at)) + b"\x10" + _varint(at * 1000))
                for at in times
            )
            batch = max(1, 400_000 // len(times)) if times else len(label_sets)
            for index in range(0, len(label_sets) if times else 0, batch):
                body = b"".join(_field(1, labels + samples) for labels in label_sets[index : index + batch])
                # Snappy's block format, as one literal.
                block = _varint(len(body)) + b"\xfc" + struct.pack("<I", len(body) - 1) + body
                headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
                requests.post(f"{url}/api/v1/write", block, headers=headers, timeout=600).raise_for_status()


def _labels(labels: Labels) -> bytes:
    pairs = (_field(1, name.encode()) + _field(2, value.encode()) for name, value in sorted(labels.items()))
    return b"".join(_field(1, pair) for pair in pairs)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
