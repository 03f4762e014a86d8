"""Unpacks the release archives that a program's makers publish, for machines other than Debian."""

import hashlib
import platform
import shutil
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import requests

from triton_obs.demo.cache import ProgramUnavailable

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Archive:
    """A .tar.gz and its list of SHA-256 sums. `{platform}` in a name stands for, say, `linux-amd64`."""

    folder_url: str
    name: str
    checksums: str


def unpack(archive: Archive, folder: Path) -> None:
    """Put the archive's programs directly in `folder`."""
    machine = platform.machine()
    target = f"{platform.system().lower()}-{_ARCHITECTURES.get(machine, machine)}"
    name = archive.name.format(platform=target)
    with tempfile.TemporaryFile(dir=folder) as download:
        digest = hashlib.sha256()
        try:
            checksums = _get(f"{archive.folder_url}/{archive.checksums.format(platform=target)}").text
            for chunk in _get(f"{archive.folder_url}/{name}").iter_content(1 << 20):
                digest.update(chunk)
                download.write(chunk)
        except requests.RequestException as error:
            raise ProgramUnavailable(f"Cannot download {name}: {error}") from error
        if [digest.hexdigest(), name] not in (line.split() for line in checksums.splitlines()):
            raise ProgramUnavailable(f"{name} does not match its published SHA-256 sum.")
        download.seek(0)
        with tarfile.open(fileobj=download) as members:
            for member in members:
                if member.isfile() and member.mode & 0o100 and (content := members.extractfile(member)):
                    program = folder / PurePosixPath(member.name).name
                    with program.open("wb") as output:
                        shutil.copyfileobj(content, output)
                    program.chmod(0o755)


def _get(url: str) -> requests.Response:
    response = requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS)
    response.raise_for_status()
    return response
