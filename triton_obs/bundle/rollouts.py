"""The Argo Rollouts analysis template, which runs `triton-obs gate` as a Job."""

from triton_obs import __version__
from triton_obs.bundle.yaml_text import yaml_text

PATH = "rollouts/analysis-template.yaml"

_NAME = "triton-obs-gate"
_ABOUT = """\
Runs `triton-obs gate` on a Rollout's canary. Apply it in the Rollout's namespace, and add a step:
  - analysis:
      templates: [{templateName: triton-obs-gate}]
      args:
        - {name: model, value: MODEL}
        - {name: prometheus, value: "http://PROMETHEUS:9090"}
        - {name: image, value: REGISTRY/triton-obs:TAG}
        - {name: namespace, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: canary, valueFrom: {podTemplateHashValue: Latest}}
        - {name: baseline, valueFrom: {podTemplateHashValue: Stable}}
A Job can only succeed or fail, so a gate that is still inconclusive after `wait` aborts the rollout."""

# Each becomes the flag of its name. Those without a default are required.
_FLAGS = {
    "prometheus": None,
    "namespace": None,
    "canary": None,
    "baseline": None,
    "by": "revision",
    "cluster": "",
    "since": "now",  # each step is judged on its own traffic
    "wait": "30m",
    "tolerance": "50%",
    "skip": "",
}


def analysis_template() -> str:
    arguments = {"model": None, "image": f"triton-obs:{__version__}", **_FLAGS, "require-budget": "false"}
    container = {
        "name": "gate",
        "image": "{{args.image}}",
        "args": ["gate", "{{args.model}}", *(f"--{flag}={{{{args.{flag}}}}}" for flag in _FLAGS)],
        "env": [{"name": "TRITON_OBS_REQUIRE_BUDGET", "value": "{{args.require-budget}}"}],
        # For TRITON_OBS_PROMETHEUS_TOKEN and the like.
        "envFrom": [{"secretRef": {"name": _NAME, "optional": True}}],
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    pod = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
    # No retry: a canary that failed must not get a second test.
    job = {"spec": {"backoffLimit": 0, "template": {"spec": pod}}}
    template = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AnalysisTemplate",
        "metadata": {"name": _NAME},
        "spec": {
            "args": [
                {"name": name} if default is None else {"name": name, "value": default}
                for name, default in arguments.items()
            ],
            "metrics": [{"name": "gate", "provider": {"job": job}}],
        },
    }
    return yaml_text(template, _ABOUT)
