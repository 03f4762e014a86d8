"""What every alert has in common: a severity, an owner, and links."""

from triton_obs.bundle.rule_file import Alert
from triton_obs.spec.model import Spec

# For summaries. Users' text reaches a template as a label's value, which is never evaluated.
MODEL_NAME = "{{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.model }}"

_ON_CALL = "/d/triton-obs-on-call?from=now-3h&to=now" + "".join(
    f"{{{{ with $labels.{label} }}}}&var-{label}={{{{ . | urlquery }}}}{{{{ end }}}}"
    for label in ("cluster", "namespace", "model")
)


def alert(
    spec: Spec,
    name: str,
    expr: str,
    *,
    severity: str,
    summary: str,
    description: str,
    pending: int = 0,
    owner: str | None = None,
) -> Alert:
    """`owner` is for an alert whose expression does not yield that label."""
    return Alert(
        name,
        expr,
        labels={"severity": severity, "owner": owner and literal(owner)},
        annotations={
            "summary": summary,
            "description": description,
            "runbook_url": f"{literal(spec.links.runbooks or 'runbooks')}/{name}",
            "dashboard_url": literal(spec.links.grafana or "") + _ON_CALL,
        },
        pending=pending,
    )


def literal(text: str) -> str:
    """Users' text, as a template that yields it unchanged."""
    return text.replace("{{", '{{ "{{" }}')
