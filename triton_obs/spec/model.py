"""A spec after reading: frozen, normalised, with every default filled in."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from triton_obs.series.labels import Outcome

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Kind = Literal["availability", "uptime", "latency", "first_response", "custom"]
Action = Literal["page", "ticket"]


@dataclass(frozen=True)
class Objective:
    slo: str  # the value of the `slo` label
    kind: Kind
    target: Decimal  # a ratio, strictly between 0 and 1
    under: Decimal | None = None  # seconds; latency and first_response
    total: str | None = None  # PromQL selectors of counters; custom
    bad: str | None = None

    @property
    def budget(self) -> Decimal:
        return 1 - self.target


@dataclass(frozen=True)
class Probe:
    """A synthetic inference that the exporter sends."""

    every: float = 30.0  # seconds
    under: float = 5.0  # seconds; a slower answer fails the probe
    version: str | None = None  # the version that must be loaded and answering
    payload: str | None = None  # JSON body of the request; None builds one from the model's metadata
    expect: str | None = None  # JSON object, output name to expected data


@dataclass(frozen=True)
class Entry:
    """One item of `models:`. Exactly one entry applies to a model, whole."""

    name: str  # a model's name, or a glob with `*` and `?`
    objectives: tuple[Objective, ...]
    namespace: str | None = None
    clusters: tuple[str, ...] = ()
    owner: str = "unowned"
    page: bool = True
    scale_to_zero: bool = False
    labels: tuple[tuple[str, str], ...] = ()  # added to the model's alerts, for routing; sorted
    failures: frozenset[Outcome] = frozenset({Outcome.REJECTED, Outcome.BACKEND, Outcome.OTHER})
    probe: Probe | None = None

    @property
    def is_glob(self) -> bool:
        return "*" in self.name or "?" in self.name


@dataclass(frozen=True)
class BurnTier:
    """Act when `spend` of the window's budget goes within `within` seconds."""

    action: Action
    spend: Decimal
    within: int


@dataclass(frozen=True)
class BurnPolicy:
    # The SRE Workbook's table 5-8.
    tiers: tuple[BurnTier, ...] = (
        BurnTier("page", Decimal("0.02"), HOUR),
        BurnTier("page", Decimal("0.05"), 6 * HOUR),
        BurnTier("ticket", Decimal("0.1"), 3 * DAY),
    )
    min_bad_events: int = 5


@dataclass(frozen=True)
class Links:
    """Base URLs, without a trailing slash."""

    grafana: str | None = None
    runbooks: str | None = None


@dataclass(frozen=True)
class Spec:
    # In order of precedence: the first entry that matches a model is the one that applies.
    entries: tuple[Entry, ...]
    window: int = 30 * DAY  # seconds; whole days
    burn: BurnPolicy = BurnPolicy()
    links: Links = Links()
    platform_owner: str = "unowned"  # gets the alerts about telemetry itself
