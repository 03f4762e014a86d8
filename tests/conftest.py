"""Fixtures for the real programs. One that cannot be had skips its tests, and in CI fails them."""

import os

import pytest

from triton_obs.demo.cache import ProgramUnavailable
from triton_obs.demo.programs import PROMETHEUS_2, PROMETHEUS_3, find_program


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(ProgramUnavailable) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    return report


@pytest.fixture(scope="session", params=[PROMETHEUS_2, PROMETHEUS_3], ids=lambda suite: suite.name)
def prometheus_suite(request):
    """Runs a test once for each generation of Prometheus."""
    return request.param


@pytest.fixture(scope="session")
def promtool(prometheus_suite):
    return find_program("promtool", prometheus_suite)
