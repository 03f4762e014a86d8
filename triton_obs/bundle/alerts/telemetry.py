"""Alerts on the measuring itself, which go to the platform's owner."""

from triton_obs.bundle.alerts.build import alert
from triton_obs.bundle.promql import query, select, string
from triton_obs.bundle.rule_file import Alert, RuleFile
from triton_obs.series import alerts, exported, fleet
from triton_obs.spec.model import MINUTE, Spec

FLEET_LOST = query(
    """
    # How many shards are missing: some of those that the living ones expect, or all that ran in the last day.
    max by (cluster) (<<shards>>) - count by (cluster) (group by (cluster, shard) (<<shards>>)) > 0
    or max by (cluster) (last_over_time(<<shards>>[1d])) unless on (cluster) <<shards>>
    """,
    shards=fleet.SHARDS,
)


def files(spec: Spec) -> list[RuleFile]:
    return [
        RuleFile("70-telemetry", "The measuring itself is at fault.", [_fleet_lost(spec), _mismatch(spec)])
    ]


def _fleet_lost(spec: Spec) -> Alert:
    return alert(
        spec,
        alerts.FLEET_EXPORTER_LOST,
        FLEET_LOST,
        severity=alerts.TICKET,
        owner=spec.platform_owner,
        summary="{{ $value }} shard(s) of the fleet exporter have stopped reporting",
        description="The SLOs of the models that they watched are not being measured.",
        pending=5 * MINUTE,
    )


def _mismatch(spec: Spec) -> Alert:
    others = select(exported.SPEC_INFO, f"digest!={string(spec.digest)}")
    return alert(
        spec,
        alerts.SPEC_MISMATCH,
        f"count by (cluster) (group by (cluster, namespace, pod) ({others}))",
        severity=alerts.TICKET,
        owner=spec.platform_owner,
        summary="{{ $value }} Triton(s) are judged by another spec than the rules were generated from",
        description=f"The rules hold the spec with digest {spec.digest}.",
        pending=30 * MINUTE,
    )
