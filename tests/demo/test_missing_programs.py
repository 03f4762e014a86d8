import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

NEEDS_A_PROGRAM = """
import pytest
from triton_obs.demo.cache import ProgramUnavailable

@pytest.fixture
def server():
    raise ProgramUnavailable("no server here")

def test_by_fixture(server):
    pass

def test_directly():
    raise ProgramUnavailable("no server here")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ci", "status", "summary"), [("", 0, "2 skipped"), ("true", 1, "1 failed, 1 error")]
)
def test_a_missing_program_skips_except_in_ci(tmp_path, ci, status, summary):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(NEEDS_A_PROGRAM)
    result = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=tmp_path,
        env={**os.environ, "CI": ci},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status
    assert summary in result.stdout
