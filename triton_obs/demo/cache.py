"""The folder of fetched programs. Each entry is filled once, and is either whole or absent."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from triton_obs.errors import UserError

CACHE_VARIABLE = "TRITON_OBS_CACHE"


class ProgramUnavailable(UserError):
    """A program is not on this machine and cannot be fetched."""


def cache_folder() -> Path:
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "triton-obs"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the entry's folder. If it is new, `fill` gets an empty one that is then moved into place."""
    entry = cache_folder() / name
    if entry.is_dir():
        return entry
    partial = entry.with_name(f"{name}.partial")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with entry.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not entry.is_dir():
                print(f"Fetching {name} into {entry.parent} (once)", file=sys.stderr)
                shutil.rmtree(partial, ignore_errors=True)  # left by a killed fetch
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(entry)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise ProgramUnavailable(
            f"Cannot put {name} in {entry.parent}: {error}. Set {CACHE_VARIABLE} to another folder."
        ) from error
    return entry
