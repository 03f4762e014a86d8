"""Alerts on the SLOs themselves."""

from triton_obs.bundle.alerts.build import MODEL_NAME, SEVERITIES, SHARE, TIMES, model_alert
from triton_obs.bundle.alerts.telemetry import FLEET_LOST
from triton_obs.bundle.promql import labels, query, select, string
from triton_obs.bundle.rule_file import Alert
from triton_obs.bundle.rules import verdicts
from triton_obs.bundle.rules.terms import MODEL, SLO, routing_labels
from triton_obs.series import alerts, exported, recorded
from triton_obs.series.labels import OTHER, SLO_KEY
from triton_obs.series.recorded import Count
from triton_obs.spec.burn import HOLD, SPENT_PENDING, STILL_PAGING, after_page, tiers
from triton_obs.spec.model import MINUTE, Action, Spec
from triton_obs.spec.units import format_duration

_SLO_NAME = f"{MODEL_NAME} {{{{ $labels.slo }}}}"


def tickets(spec: Spec) -> list[Alert]:
    return [_slow_burn(spec), _budget_spent(spec), _unmeasured(spec)]


def _owned(spec: Spec, condition: str, *matchers: str) -> str:
    return query(
        """
        (
          <<condition>>
        )
        * on <<slo>> group_left <<routing>> <<owners>>
        """,
        condition=condition,
        slo=SLO,
        routing=labels("kind", routing_labels(spec)),
        owners=_owners(spec, *matchers),
    )


def _owners(spec: Spec, *matchers: str) -> str:
    # Replicated rulers can briefly disagree on an owner, and a join must see only one.
    slos = f"group by {labels(SLO_KEY, 'kind', routing_labels(spec))} ({select(recorded.BUDGET, *matchers)})"
    return f"topk by {SLO} (1, {slos})"


def _tripped(action: Action, within: int) -> str:
    hold = format_duration(within)
    return f"max by {SLO} (last_over_time({select(recorded.BURNING, action=action)}[{hold}]))"


def pages(spec: Spec) -> list[Alert]:
    condition = query(
        """
        # Some tier tripped lately, so that a burn rate near its threshold does not flap,
        <<tripped>>
        # and the last minutes are burning, so that the page ends soon after recovery.
        and on <<slo>> <<still_burning>>
        """,
        tripped=_tripped("page", HOLD["page"]),
        slo=SLO,
        still_burning=select(recorded.BURNING, action=verdicts.KEEP_PAGING),
    )
    return [
        model_alert(
            spec,
            alerts.SLO_FAST_BURN,
            _owned(spec, condition, f"page={string(page)}"),
            severity=severity,
            summary=f"{_SLO_NAME} is spending its error budget {TIMES} too fast",
            description="Callers are being hurt now. The alert ends within 10 minutes of recovery.",
        )
        for page, severity in SEVERITIES
    ]


def _slow_burn(spec: Spec) -> Alert:
    shortest = min(tier.short for tier in tiers(spec))
    condition = query(
        """
        <<tripped>>
        # An incident that paged stays in the long windows for hours, and is no news once it has stopped.
        # This ends the ticket before the page that inhibits it.
        unless (
          <<paged>>
          unless (<<paging>> and on <<slo>> <<still_burning>> and on <<slo>> <<recent>> > 1)
        )
        """,
        tripped=_tripped("ticket", HOLD["ticket"]),
        paged=_tripped("page", after_page(spec)),
        paging=_tripped("page", STILL_PAGING),
        slo=SLO,
        still_burning=select(recorded.BURNING, action=verdicts.KEEP_PAGING),
        recent=verdicts.burn(shortest),
    )
    return model_alert(
        spec,
        alerts.SLO_SLOW_BURN,
        _owned(spec, condition),
        summary=f"{_SLO_NAME} has been spending its error budget {TIMES} too fast",
        description=f"At this rate the budget will not last its {format_duration(spec.window)}.",
    )


def _budget_spent(spec: Spec) -> Alert:
    condition = query(
        """
        # This burn rate counts missing history as clean, unlike the budget that dashboards show.
        <<burn>> > 1
        and <<bad>> >= <<min_bad_events>>
        """,
        burn=verdicts.burn(spec.window),
        bad=verdicts.count(spec.window, Count.BAD),
        min_bad_events=spec.burn.min_bad_events,
    )
    return model_alert(
        spec,
        alerts.SLO_BUDGET_SPENT,
        _owned(spec, condition),
        summary=f"{_SLO_NAME} has spent {SHARE} of its error budget",
        description=f"The objective is missed over the last {format_duration(spec.window)}.",
        pending=SPENT_PENDING,
    )


def _unmeasured(spec: Spec) -> Alert:
    expr = query(
        """
        <<owners>>
        # An idle model still counts, in zeros.
        unless on <<slo>> <<counted>>
        # A model that has scaled to zero has nothing to measure.
        unless on <<model>> (<<scale_to_zero>> unless on <<model>> <<model_up>> == 1)
        # A lost fleet exporter is one alert for the platform, not one for each model.
        unless on (cluster) (
          <<fleet_lost>>
        )
        """,
        owners=_owners(spec, f"model!={string(OTHER)}"),
        slo=SLO,
        model=MODEL,
        counted=select(recorded.INCREASE, of=Count.EVENTS),
        scale_to_zero=select(recorded.BUDGET, scale_to_zero="true"),
        model_up=exported.MODEL_UP,
        fleet_lost=FLEET_LOST,
    )
    return model_alert(
        spec,
        alerts.SLO_UNMEASURED,
        expr,
        summary=f"{_SLO_NAME} has had no data for 10 minutes or more",
        description="Nobody would be alerted if this objective failed.",
        # Long enough for a new spec to reach the exporters; with the delays before it, under 15 minutes.
        pending=10 * MINUTE,
    )
