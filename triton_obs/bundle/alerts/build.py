"""What every alert has in common: a severity, an owner, and links."""

from triton_obs.bundle.rule_file import Alert
from triton_obs.bundle.rules.owners import owned
from triton_obs.series import alerts, operations
from triton_obs.spec.model import Spec

# For summaries. Users' text reaches a template as a label's value, which is never evaluated.
_NAMESPACE = "{{ with $labels.namespace }}{{ . }}/{{ end }}"
MODEL_NAME = _NAMESPACE + "{{ $labels.model }}"
POD_NAME = _NAMESPACE + "{{ $labels.pod }}"
COUNT = '{{ $value | printf "%.0f" }}'
TIMES = '{{ $value | printf "%.1f" }} times'
SHARE = "{{ $value | humanizePercentage }}"
DURATION = "{{ $value | humanizeDuration }}"

# An alert that can page has a twin for the models whose entry says `page: false`.
SEVERITIES = (("true", alerts.PAGE), ("false", alerts.TICKET))

_ON_CALL = "/d/triton-obs-on-call?from=now-3h&to=now" + "".join(
    f"{{{{ with $labels.{label} }}}}&var-{label}={{{{ . | urlquery }}}}{{{{ end }}}}"
    for label in ("cluster", "namespace", "model")
)

# A custom SLO may have no namespace though its model has one. Its entry is then the one for all namespaces.
_MODEL_RUNBOOK = (
    '{{ $where := "entry=~`[*]/.*`" }}'
    '{{ with $labels.namespace }}{{ $where = printf "namespace=%q" . }}{{ end }}'
    f'{{{{ with printf "{operations.RUNBOOK} and on (entry) {operations.MODEL_OWNER}{{model=%q, %s}}" '
    '$labels.model $where | query }}{{ . | first | label "url" }}{{ end }}'
)


def model_alert(
    spec: Spec,
    name: str,
    expr: str,
    *,
    summary: str,
    description: str,
    severity: str = alerts.TICKET,
    pending: int = 0,
    labels: dict[str, str] | None = None,
) -> Alert:
    """The expression yields the model's owner and routing labels."""
    annotations = _annotations(spec, name, summary, description)
    if any(entry.runbook for entry in spec.entries):
        annotations["model_runbook_url"] = _MODEL_RUNBOOK
    return Alert(name, expr, {"severity": severity, **(labels or {})}, annotations, pending)


def model_ticket(
    spec: Spec,
    name: str,
    condition: str,
    *,
    summary: str,
    description: str,
    pending: int = 0,
    labels: dict[str, str] | None = None,
) -> Alert:
    """`summary` follows the model's name."""
    return model_alert(
        spec,
        name,
        owned(spec, condition),
        summary=f"{MODEL_NAME} {summary}",
        description=description,
        pending=pending,
        labels=labels,
    )


def platform_alert(
    spec: Spec,
    name: str,
    expr: str,
    *,
    summary: str,
    description: str,
    severity: str = alerts.TICKET,
    pending: int = 0,
) -> Alert:
    labels = {"severity": severity, "owner": _literal(spec.platform_owner)}
    return Alert(name, expr, labels, _annotations(spec, name, summary, description), pending)


def _annotations(spec: Spec, name: str, summary: str, description: str) -> dict[str, str]:
    return {
        "summary": summary,
        "description": description,
        "runbook_url": f"{_literal(spec.links.runbooks or 'runbooks')}/{name}",
        "dashboard_url": _literal(spec.links.grafana or "") + _ON_CALL,
    }


def _literal(text: str) -> str:
    """Users' text, as a template that yields it unchanged."""
    return text.replace("{{", '{{ "{{" }}')
