import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from triton_obs.demo.cache import CACHE_VARIABLE, ProgramUnavailable, cache_folder, cached


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_folder_follows_xdg_unless_chosen(cache, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_folder() == cache
    monkeypatch.delenv(CACHE_VARIABLE)
    assert cache_folder() == tmp_path / "xdg/triton-obs"


def test_concurrent_callers_fill_once_and_all_see_the_whole_entry():
    fills = []
    together = threading.Barrier(8)

    def fill(folder):
        fills.append(folder)
        for number in range(50):
            (folder / str(number)).touch()

    def fetch(_):
        together.wait()
        return len(list(cached("tool", fill).iterdir()))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fetch, range(8))) == [50] * 8
    assert len(fills) == 1


def test_an_interrupted_fill_leaves_nothing(cache):
    def fill(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tool", fill)
    assert [path.name for path in cache.iterdir()] == ["tool.lock"]


def test_what_a_killed_fill_left_is_not_used(cache):
    (cache / "tool.partial/half").mkdir(parents=True)
    entry = cached("tool", lambda folder: (folder / "whole").touch())
    assert [path.name for path in entry.iterdir()] == ["whole"]


def test_an_unusable_folder_names_the_remedy(cache):
    cache.touch()
    with pytest.raises(ProgramUnavailable, match=f"Set {CACHE_VARIABLE}"):
        cached("tool", print)
