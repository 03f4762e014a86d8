"""Alerts on the SLOs themselves."""

from triton_obs.bundle.alerts.build import MODEL_NAME, alert
from triton_obs.bundle.alerts.telemetry import FLEET_LOST
from triton_obs.bundle.promql import labels, query, select, string
from triton_obs.bundle.rule_file import Alert, RuleFile
from triton_obs.bundle.rules import verdicts
from triton_obs.bundle.rules.terms import MODEL, SLO, routing_labels
from triton_obs.series import alerts, exported, recorded
from triton_obs.series.labels import OTHER, SLO_KEY
from triton_obs.series.recorded import Count
from triton_obs.spec.model import MINUTE, Spec
from triton_obs.spec.units import format_duration

_SLO_NAME = f"{MODEL_NAME} {{{{ $labels.slo }}}}"
_BURN_RATE = '{{ $value | printf "%.1f" }} times'


def files(spec: Spec) -> list[RuleFile]:
    tickets = [_slow_burn(spec), _budget_spent(spec), _unmeasured(spec)]
    return [
        # These read a verdict that is already recorded, so a short interval costs little and pages sooner.
        RuleFile("60-slo-pages", "A budget is going fast.", _fast_burn(spec), interval=15),
        RuleFile("61-slo-tickets", "A budget is going, is gone, or is not being measured.", tickets),
    ]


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
        routing=labels(routing_labels(spec)),
        owners=_owners(spec, *matchers),
    )


def _owners(spec: Spec, *matchers: str) -> str:
    # Replicated rulers can briefly disagree on an owner, and a join must see only one.
    slos = f"group by {labels(SLO_KEY, routing_labels(spec))} ({select(recorded.BUDGET, *matchers)})"
    return f"topk by {SLO} (1, {slos})"


def _tripped(action: str, hold: str) -> str:
    return f"max by {SLO} (last_over_time({select(recorded.BURNING, action=action)}[{hold}]))"


def _fast_burn(spec: Spec) -> list[Alert]:
    condition = query(
        """
        # Some tier tripped lately, so that a burn rate near its threshold does not flap,
        <<tripped>>
        # and the last minutes are burning, so that the page ends soon after recovery.
        and on <<slo>> <<still_burning>>
        """,
        tripped=_tripped("page", "15m"),
        slo=SLO,
        still_burning=select(recorded.BURNING, action=verdicts.KEEP_PAGING),
    )
    return [
        alert(
            spec,
            alerts.SLO_FAST_BURN,
            _owned(spec, condition, f"page={string(page)}"),
            severity=severity,
            summary=f"{_SLO_NAME} is spending its error budget {_BURN_RATE} too fast",
            description="Callers are being hurt now. The alert ends within 10 minutes of recovery.",
        )
        for page, severity in (("true", alerts.PAGE), ("false", alerts.TICKET))
    ]


def _slow_burn(spec: Spec) -> Alert:
    return alert(
        spec,
        alerts.SLO_SLOW_BURN,
        _owned(spec, _tripped("ticket", "30m")),
        severity=alerts.TICKET,
        summary=f"{_SLO_NAME} has been spending its error budget {_BURN_RATE} too fast",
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
    return alert(
        spec,
        alerts.SLO_BUDGET_SPENT,
        _owned(spec, condition),
        severity=alerts.TICKET,
        summary=f"{_SLO_NAME} has spent {{{{ $value | humanizePercentage }}}} of its error budget",
        description=f"The objective is missed over the last {format_duration(spec.window)}.",
        pending=5 * MINUTE,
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
    return alert(
        spec,
        alerts.SLO_UNMEASURED,
        expr,
        severity=alerts.TICKET,
        summary=f"{_SLO_NAME} has had no data for 10 minutes or more",
        description="Nobody would be alerted if this objective failed.",
        # Long enough for a new spec to reach the exporters; with the delays before it, under 15 minutes.
        pending=10 * MINUTE,
    )
