"""What an output folder remembers of the last run: which files are ours, and which budgets they keep."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from triton_obs.errors import UserError
from triton_obs.spec.model import Spec

NAME = ".triton-obs.json"


@dataclass(frozen=True)
class Manifest:
    files: tuple[str, ...] = ()
    # The `slo` labels of each entry, by its namespace ("" for all) and name.
    slos: tuple[tuple[str, str, tuple[str, ...]], ...] = ()

    @classmethod
    def of(cls, spec: Spec, files: tuple[str, ...]) -> "Manifest":
        slos = (
            (entry.namespace or "", entry.name, tuple(objective.slo for objective in entry.objectives))
            for entry in spec.entries
        )
        return cls(tuple(sorted(files)), tuple(slos))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / NAME
        try:
            data = json.loads(path.read_bytes())
            manifest = cls(
                tuple(data["files"]),
                tuple((str(namespace), str(name), tuple(slos)) for namespace, name, slos in data["slos"]),
            )
            if not all(map(_stays_inside, manifest.files)):
                raise ValueError("it lists a file outside the folder")
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is damaged ({error}). It lists the generated files: restore it, or delete it "
                "along with any generated file that the spec no longer needs."
            ) from error
        return manifest

    def text(self) -> str:
        def lines(items: tuple[object, ...]) -> str:
            return ",\n".join(f"    {json.dumps(item, ensure_ascii=False)}" for item in items)

        return f'{{\n  "files": [\n{lines(self.files)}\n  ],\n  "slos": [\n{lines(self.slos)}\n  ]\n}}\n'

    def resets(self, spec: Spec) -> list[str]:
        """A warning for each budget whose history the new spec leaves behind. History follows the labels."""
        # An entry that has only moved to some namespaces keeps its history there.
        by_name: dict[str, set[str]] = {}
        for entry in spec.entries:
            by_name.setdefault(entry.name, set()).update(objective.slo for objective in entry.objectives)
        warnings = []
        for namespace, name, before in self.slos:
            successor = spec.entry_for(namespace or None, name)
            now = {o.slo for o in successor.objectives} if successor else set()
            if not successor and not namespace:
                now = by_name.get(name, now)
            model = f"{namespace}/{name}" if namespace else name
            added = ", ".join(sorted(now.difference(before)))
            for slo in sorted(set(before) - now):
                remedy = f" and {added} starts afresh. To carry it over, give the objective `name: {slo}`"
                warnings.append(f"{model}: the budget of {slo} ends{remedy if added else ''}.")
        return warnings


def _stays_inside(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return bool(parts) and not PurePosixPath(path).is_absolute() and ".." not in parts and "\\" not in path
