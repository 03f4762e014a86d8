"""The rules and dashboards as data, and as a standard monitoring mixin."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePosixPath
from typing import Any

from triton_obs.bundle.rule_file import RuleFile
from triton_obs.bundle.yaml_text import NOTICE

FOLDER = "mixin"
ENTRY = "mixin.libsonnet"
HELPERS = "triton-obs.libsonnet"

# The field of a mixin that holds each folder's groups.
RULE_FIELDS = {"recording_rules": "prometheusRules", "alerts": "prometheusAlerts"}
DASHBOARD_FIELD = "grafanaDashboards"
DASHBOARDS = "dashboards"


@dataclass(frozen=True)
class Mixin:
    groups: Mapping[str, dict[str, Any]]  # by the path of the file that holds it, in dependency order
    dashboards: Mapping[str, dict[str, Any]]  # by path

    @classmethod
    def of(cls, rules: Iterable[RuleFile], dashboards: Mapping[str, str]) -> "Mixin":
        return cls(
            {file.path: file.data()["groups"][0] for file in rules},
            {path: json.loads(text) for path, text in dashboards.items()},
        )

    def files(self) -> dict[str, str]:
        """They import nothing outside their folder, so that it can be vendored."""
        parts = {
            f"{folder}.libsonnet": _extending(field, f"groups+: {_json(self._groups_in(folder))}")
            for folder, field in RULE_FIELDS.items()
        }
        by_name = (
            f"{_json(PurePosixPath(path).name)}: {_json(data)}" for path, data in self.dashboards.items()
        )
        parts[f"{DASHBOARDS}.libsonnet"] = _extending(DASHBOARD_FIELD, ",\n".join(by_name))
        parts[ENTRY] = "{ _config+:: {} }\n" + "".join(f"+ (import '{name}')\n" for name in parts)
        parts[HELPERS] = resources.files(__package__).joinpath(HELPERS).read_text(encoding="utf-8")
        return {f"{FOLDER}/{name}": f"// {NOTICE}\n{text}" for name, text in parts.items()}

    def _groups_in(self, folder: str) -> list[dict[str, Any]]:
        return [group for path, group in self.groups.items() if path.startswith(f"{folder}/")]


def _extending(field: str, members: str) -> str:
    return f"{{ {field}+:: {{\n{members}\n}} }}\n"


def _json(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False)
