"""Joins the YAML documents of a spec's files into one Spec."""

from collections.abc import Iterable

from triton_obs.spec import keys
from triton_obs.spec.clashes import Placed, report_clashes
from triton_obs.spec.entries import read_entries
from triton_obs.spec.model import Entry, Spec
from triton_obs.spec.problems import Report
from triton_obs.spec.settings import Settings
from triton_obs.spec.shapes import read_keys
from triton_obs.spec.tree import Mapping, TreeReader
from triton_obs.spec.values import API_VERSION


def read_spec(files: Iterable[tuple[str, str]], report: Report) -> Spec:
    """The result means something only if the report holds no error."""
    reader = TreeReader(report)
    settings = Settings(report)
    entries: list[Placed] = []
    for file, text in files:
        for place, document in reader.documents(file, text):
            if _is_foreign(document):
                report.error(
                    place,
                    f"not a triton-obs spec: it has neither `apiVersion: {API_VERSION}` nor `models`. "
                    "Check the path, or move the file out of the spec's folder.",
                )
                continue
            settings.add(read_keys(keys.FILE, document, place, "the spec", report) or {}, document)
            entries += read_entries(document, report)
    report_clashes(entries, report)
    return settings.spec(tuple(sorted((entry for _, entry in entries), key=Entry.precedence)))


def _is_foreign(document: object) -> bool:
    """Such as a kustomization.yaml, whose every key would otherwise be an error of its own."""
    if not isinstance(document, Mapping):
        return True
    return "models" not in document and not str(document.get("apiVersion")).startswith("triton-obs")
