import functools
import hashlib
import http.server
import io
import platform
import tarfile
import threading

import pytest

from triton_obs.demo import debian
from triton_obs.demo.cache import CACHE_VARIABLE, ProgramUnavailable
from triton_obs.demo.programs import (
    PROMETHEUS_2,
    PROMETHEUS_3,
    VICTORIA_METRICS,
    Suite,
    find_program,
    program_version,
)
from triton_obs.demo.releases import Archive

ARCHIVE = "tool-3.1.0.linux-amd64.tar.gz"


def script(version):
    return f"#!/bin/sh\necho tool, version {version}\n"


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    """Makes PATH and the cache empty, and gives a way to put a stand-in program on PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))

    def put(name, version):
        (tmp_path / name).write_text(script(version))
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return put


@pytest.fixture
def release(on_path, tmp_path, monkeypatch):
    """A stand-in for a maker's download site, seen from a machine that is not Debian."""
    monkeypatch.setattr(debian, "own_release", lambda: None)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setenv("no_proxy", "*")
    site = tmp_path / "site"
    site.mkdir()
    with tarfile.open(site / ARCHIVE, "w:gz") as archive:
        member = tarfile.TarInfo("tool-3.1.0.linux-amd64/tool-prod")
        member.mode, member.size = 0o755, len(script("3.1.0"))
        archive.addfile(member, io.BytesIO(script("3.1.0").encode()))
    (site / "sums.txt").write_text(
        f"{hashlib.sha256((site / ARCHIVE).read_bytes()).hexdigest()}  {ARCHIVE}\n"
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        source = Archive(f"http://127.0.0.1:{server.server_port}", "tool-3.1.0.{platform}.tar.gz", "sums.txt")
        yield Suite("tool-3", {"tool": r"3\."}, (), unstable=False, archives=(source,)), site
        server.shutdown()


def test_any_version_on_path_serves_when_none_is_asked_for(on_path):
    promtool = on_path("promtool", "3.9.1")
    assert find_program("promtool") == promtool


def test_debians_name_for_alertmanager_is_found(on_path):
    alertmanager = on_path("prometheus-alertmanager", "0.25.0")
    assert find_program("alertmanager", PROMETHEUS_2) == alertmanager


def test_another_generation_on_path_is_passed_over_and_the_archive_fetched_once(on_path, release):
    suite, site = release
    on_path("tool", "2.42.0")
    fetched = find_program("tool", suite)
    assert program_version(fetched) == "3.1.0"
    (site / ARCHIVE).unlink()
    assert find_program("tool", suite) == fetched


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda file: file.write_bytes(b"cut short"), "SHA-256"), (lambda file: file.unlink(), "404")],
    ids=["corrupt", "missing"],
)
def test_a_bad_download_names_cause_and_remedy_and_is_not_kept(release, tmp_path, spoil, message):
    suite, site = release
    spoil(site / ARCHIVE)
    with pytest.raises(ProgramUnavailable, match=f"(?s){message}.*put it on PATH"):
        find_program("tool", suite)
    assert not (tmp_path / "cache/tool-3").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["prometheus", "promtool"])
@pytest.mark.parametrize(("suite", "major"), [(PROMETHEUS_2, "2"), (PROMETHEUS_3, "3")])
def test_each_generation_of_prometheus_is_to_be_had(name, suite, major):
    assert program_version(find_program(name, suite)).split(".")[0] == major


@pytest.mark.slow
def test_victoria_metrics_is_to_be_had():
    for name in VICTORIA_METRICS.versions:
        assert program_version(find_program(name, VICTORIA_METRICS)) is not None


@pytest.mark.slow
@pytest.mark.skipif(not debian.own_release(), reason="only Debian fetches with apt")
def test_debian_packages_are_fetched_where_apt_was_never_updated(tmp_path, monkeypatch):
    lists = tmp_path / "lists"
    lists.mkdir()
    (tmp_path / "apt.conf").write_text(f'Dir::State::Lists "{lists}"; Dir::Cache "{lists}";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    programs = debian.unpack(debian.own_release(), ["prometheus-alertmanager"], tmp_path)
    assert program_version(programs / "amtool")
    assert not list(lists.glob("*Packages*"))
