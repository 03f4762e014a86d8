"""Finds a Triton server: on PATH, else the CPU build inside NVIDIA's PyTriton wheel."""

import hashlib
import os
import platform
import shutil
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from triton_obs.demo.cache import ProgramUnavailable, cached
from triton_obs.demo.process import run_to_end

_WHEEL_VERSION = "0.7.0"  # holds Triton 2.51.0
_OLDEST_GLIBC = (2, 35)
_PYTHONS = ("3.10", "3.11", "3.12", "3.13")
_PYTHON = sysconfig.get_python_version()
_PACKAGES = f"lib/python{_PYTHON}/site-packages"
_HOME = f"{_PACKAGES}/pytriton/tritonserver"


class TritonCannotRun(ProgramUnavailable):
    """The wheel is not for this kind of machine, so trying again will not help."""


@dataclass(frozen=True)
class TritonProgram:
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)


def find_triton() -> TritonProgram:
    if found := shutil.which("tritonserver"):
        return TritonProgram([found])
    if obstacle := _obstacle():
        raise TritonCannotRun(f"No tritonserver is on PATH, and NVIDIA's Triton wheel {obstacle}.")
    # A virtual environment links to the interpreter that made it, so each interpreter has its own.
    interpreter = hashlib.sha256(os.fsencode(sys.base_prefix)).hexdigest()[:8]
    venv = cached(f"pytriton-{_WHEEL_VERSION}-python{_PYTHON}-{interpreter}", _install)
    libraries = [sysconfig.get_config_var("LIBDIR"), str(venv / _PACKAGES / "nvidia_pytriton.libs")]
    return TritonProgram(
        [str(venv / _HOME / "bin/tritonserver"), f"--backend-directory={venv / _HOME / 'backends'}"],
        {
            # The models' embedded interpreter finds its packages from the first python3 on PATH.
            "PATH": os.pathsep.join([str(venv / "bin"), *os.get_exec_path()]),
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        },
    )


def _obstacle() -> str | None:
    """Why the wheel cannot run here, if it cannot."""
    if platform.system() != "Linux" or platform.machine() not in ("x86_64", "aarch64"):
        return f"needs Linux on x86-64 or Arm64; this is {platform.system()} on {platform.machine()}"
    libc, version = platform.libc_ver()
    if libc != "glibc" or tuple(map(int, version.split(".")[:2])) < _OLDEST_GLIBC:
        return f"needs glibc 2.35 or newer; this machine has {f'{libc} {version}' if libc else 'none'}"
    if _PYTHON not in _PYTHONS:
        return f"needs Python {_PYTHONS[0]} to {_PYTHONS[-1]}; this is {_PYTHON}"
    library = Path(sysconfig.get_config_var("LIBDIR"), f"libpython{_PYTHON}.so.1.0")
    if not library.exists():
        return f"needs {library}: install libpython{_PYTHON}, or use a Python built with --enable-shared"
    return None


def _install(venv: Path) -> None:
    numpy = "numpy<2" if sys.version_info < (3, 13) else "numpy<3"  # numpy 1 has no wheel for 3.13
    run_to_end([sys.executable, "-m", "venv", venv])
    pip: list[str | Path] = [venv / "bin/python", "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    run_to_end([*pip, "--no-deps", "--no-compile", f"nvidia-pytriton=={_WHEEL_VERSION}", numpy])
    home = venv / _HOME
    shutil.copy2(
        home / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub", home / "backends/python"
    )
