"""Finds the monitoring programs: on PATH, else in the cache, fetching them the first time."""

import functools
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from triton_obs.demo import debian, releases
from triton_obs.demo.cache import ProgramUnavailable, cached
from triton_obs.demo.releases import Archive


@dataclass(frozen=True)
class Suite:
    """Programs that are fetched together."""

    name: str
    versions: dict[str, str]  # each program, and a pattern for the start of the versions that will do
    packages: tuple[str, ...]  # Debian's
    unstable: bool  # take them from Debian unstable, not from the machine's own release
    archives: tuple[Archive, ...]


def _prometheus_archive(program: str, version: str) -> Archive:
    folder = f"https://github.com/prometheus/{program}/releases/download/v{version}"
    return Archive(folder, f"{program}-{version}.{{platform}}.tar.gz", "sha256sums.txt")


def _victoria_archive(program: str, version: str) -> Archive:
    folder = f"https://github.com/VictoriaMetrics/VictoriaMetrics/releases/download/v{version}"
    stem = f"{program}-{{platform}}-v{version}"
    return Archive(folder, f"{stem}.tar.gz", f"{stem}_checksums.txt")


_PROMETHEUS_PACKAGES = ("prometheus", "promtool", "prometheus-alertmanager")

PROMETHEUS_2 = Suite(
    "prometheus-2",
    {"prometheus": r"2\.", "promtool": r"2\.", "alertmanager": r"0\.2\d\.", "amtool": r"0\.2\d\."},
    _PROMETHEUS_PACKAGES,
    unstable=False,
    archives=(_prometheus_archive("prometheus", "2.42.0"), _prometheus_archive("alertmanager", "0.25.0")),
)
PROMETHEUS_3 = Suite(
    "prometheus-3",
    {"prometheus": r"3\.", "promtool": r"3\.", "alertmanager": r"0\.[3-9]\d\.", "amtool": r"0\.[3-9]\d\."},
    _PROMETHEUS_PACKAGES,
    unstable=True,
    archives=(_prometheus_archive("prometheus", "3.5.0"), _prometheus_archive("alertmanager", "0.33.0")),
)
VICTORIA_METRICS = Suite(
    "victoria-metrics",
    {"victoria-metrics": "", "vmalert": "", "vmalert-tool": ""},
    ("victoria-metrics",),
    unstable=True,
    archives=(_victoria_archive("victoria-metrics", "1.145.0"), _victoria_archive("vmutils", "1.145.0")),
)
SUITES = (PROMETHEUS_2, PROMETHEUS_3, VICTORIA_METRICS)


def find_program(name: str, suite: Suite | None = None) -> Path:
    """The program of that suite's generation. With no suite, any version on PATH will do."""
    source = suite or next(each for each in SUITES if name in each.versions)
    wanted = suite.versions[name] if suite else ""
    for spelling in _spellings(name):
        if (found := shutil.which(spelling)) and _runs_as(Path(found), wanted):
            return Path(found)
    try:
        return cached(source.name, functools.partial(_fetch, source)) / name
    except ProgramUnavailable as error:
        raise ProgramUnavailable(f"{error}\nInstall {name} yourself and put it on PATH.") from error


@functools.cache
def program_version(program: Path) -> str | None:
    """What `--version` says, empty if it names no version, and None if the program does not run."""
    flag = "--help" if program.name.startswith("vmalert-tool") else "--version"  # Debian's build has none
    try:
        result = subprocess.run([program, flag], capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    number = re.search(r"\d+\.\d+\.\d+", result.stdout + result.stderr)
    return number[0] if number else ""


def _runs_as(program: Path, wanted: str) -> bool:
    version = program_version(program)
    return version is not None and re.match(wanted, version) is not None


def _spellings(name: str) -> tuple[str, ...]:
    """Debian says `prometheus-alertmanager`, and VictoriaMetrics' archives `vmalert-prod`."""
    return name, f"prometheus-{name}", f"{name}-prod"


def _fetch(suite: Suite, entry: Path) -> None:
    with tempfile.TemporaryDirectory(dir=entry) as scratch:
        unpacked = Path(scratch)
        if release := debian.own_release():
            unpacked = debian.unpack(debian.UNSTABLE if suite.unstable else release, suite.packages, unpacked)
        else:
            for archive in suite.archives:
                releases.unpack(archive, unpacked)
        for name, wanted in suite.versions.items():
            candidates = (unpacked / spelling for spelling in _spellings(name))
            program = next((each for each in candidates if _runs_as(each, wanted)), None)
            if program is None:
                raise ProgramUnavailable(f"The download holds no {name} for {suite.name} that runs here.")
            program.rename(entry / name)
