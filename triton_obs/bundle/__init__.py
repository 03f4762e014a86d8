"""A Spec in, the text of every generated file out. Only `output` and `promtool` touch the disk."""

from collections.abc import Sequence

from triton_obs.bundle import unit_tests
from triton_obs.bundle.alerts import alert_files
from triton_obs.bundle.rule_file import RuleFile
from triton_obs.bundle.rules import recording_files
from triton_obs.spec.model import Spec


def rule_files(spec: Spec) -> Sequence[RuleFile]:
    """In dependency order."""
    return [*recording_files(spec), *alert_files(spec)]


def build(spec: Spec) -> dict[str, str]:
    """Each file's text, by its path in the output folder."""
    rules = rule_files(spec)
    return {
        **{file.path: file.text() for file in rules},
        unit_tests.PATH: unit_tests.unit_tests(spec, rules),
    }
