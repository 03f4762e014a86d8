"""The alerting rules."""

from triton_obs.bundle.alerts import slo, telemetry
from triton_obs.bundle.rule_file import RuleFile
from triton_obs.spec.model import Spec


def alert_files(spec: Spec) -> list[RuleFile]:
    return [*slo.files(spec), *telemetry.files(spec)]
