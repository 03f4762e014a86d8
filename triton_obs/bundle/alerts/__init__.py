"""The alerting rules. Their number does not grow with the spec."""

from triton_obs.bundle.alerts import gpus, models, pods, serving, slo, telemetry
from triton_obs.bundle.rule_file import RuleFile
from triton_obs.spec.model import MINUTE, Spec


def alert_files(spec: Spec) -> list[RuleFile]:
    pages = [*slo.pages(spec), *serving.pages(spec)]
    tickets = [*models.tickets(spec), *serving.tickets(spec)]
    return [
        # These read verdicts that are already recorded, so a short interval costs little and pages sooner.
        # In one group, the pages of one incident reach Alertmanager together.
        RuleFile("60-slo-pages", "A budget is going fast, or a model refuses its callers.", pages, 15),
        RuleFile(
            "61-slo-tickets", "A budget is going, is gone, or is not being measured.", slo.tickets(spec)
        ),
        RuleFile("62-models", "A model is heading for trouble.", tickets, 2 * MINUTE),
        RuleFile("65-gpu-pages", "A GPU is failing or full.", gpus.pages(spec)),
        RuleFile("66-nodes", "A GPU or its node needs attention.", gpus.tickets(spec), 2 * MINUTE),
        RuleFile("67-pods", "A Triton pod does not run, or cannot be read.", pods.tickets(spec), 2 * MINUTE),
        RuleFile("70-telemetry", "The measuring itself is at fault.", telemetry.tickets(spec)),
    ]
