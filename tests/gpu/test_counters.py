"""Faults, throttling, energy and memory growth, from one cycle to the next."""

import pytest

from tests.gpu.rig import GIB, MINE, ON_GPU, THEIRS, Rig, last_of, line, mig, rows, triton_gpu, triton_model
from triton_obs.series import gpu
from triton_obs.triton.messages import ModelConfig


def last_xid(code):
    """Newer releases have no row until the first error."""
    return rows({"GPU_TEMP": 50}, **MINE) + (
        rows({"XID_ERRORS": code}, err_code=code, **MINE) if code else ""
    )


def xids(*pages):
    return last_of(*pages).by(gpu.XID_ERRORS, "xid", "fault")


def test_an_xid_from_before_the_exporter_started_is_no_event():
    assert xids(last_xid(79), last_xid(79)) == {}


def test_a_gauge_that_never_clears_counts_once_for_each_change():
    assert xids(*map(last_xid, [0, 31, 31, 31, 94, 48, 48, 31, 777])) == {
        ("31", "application"): 2,
        ("94", "degraded"): 1,
        ("48", "hardware"): 1,
        ("777", "unknown"): 1,
    }


def test_an_outage_of_dcgm_neither_loses_nor_repeats_an_xid():
    assert xids(last_xid(0), None, last_xid(79), None, "", last_xid(79)) == {("79", "hardware"): 1}


@pytest.mark.parametrize(
    ("name", "counts", "expected"),
    [
        ("DCGM_EXP_XID_ERRORS_TOTAL", [1, 3, 3, 1], 4),  # the last after a restart
        ("DCGM_EXP_XID_ERRORS_COUNT", [1, 3, 2, 0, 1], 4),  # errors leave the window
    ],
)
def test_the_opt_in_counts_show_repeats_and_are_not_added_to_the_gauge(name, counts, expected):
    pages = [last_xid(13) + rows({name: count}, xid=13, **MINE) for count in counts]
    assert xids(last_xid(0), *pages) == {("13", "application"): expected}


def test_copies_of_a_fault_count_once():
    def node(code, errors):
        values = {"XID_ERRORS": code, "ECC_SBE_VOL_TOTAL": errors, "UNCORRECTABLE_REMAPPED_ROWS": errors}
        return "".join(rows(values, **mig(n // 2), vgpu=n, **MINE) for n in range(4))

    page = last_of(node(0, 10), node(48, 12))
    assert page.value(gpu.XID_ERRORS) == 1
    assert page.by(gpu.ECC_ERRORS, "kind") == {"correctable": 2}
    assert page.by(gpu.REMAPPED_ROWS, "kind") == {"uncorrectable": 2}


def test_ecc_counters_survive_a_driver_reload():
    page = last_of(*(rows({"ECC_DBE_VOL_TOTAL": n, "ROW_REMAP_FAILURE": 1}, **MINE) for n in (7, 8, 0, 2)))
    assert (page.value(gpu.ECC_ERRORS), page.value(gpu.ROW_REMAP_FAILED)) == (3, 1)


def test_a_default_list_does_not_claim_zero_errors_or_throttling():
    page = last_of(last_xid(0), last_xid(0))
    assert page.labels(gpu.ECC_ERRORS) == page.labels(gpu.THROTTLED) == []


@pytest.mark.parametrize("name", ["CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS"])
def test_the_throttle_mask_is_decoded_and_idleness_is_not_throttling(name):
    masks = [0, 0x1, 0x2 | 0x10 | 0x100, 0x4, 0x20, 0x20 | 0x40 | 0x8, 0x80 | 0x8]
    assert last_of(*(rows({name: mask}, **MINE) for mask in masks)).by(gpu.THROTTLED, "reason") == {
        "power_cap": 10,
        "thermal": 20,
        "hardware_slowdown": 20,
        "power_brake": 10,
    }


def test_a_throttle_timer_is_preferred_to_the_mask():
    pages = (rows({"CLOCKS_EVENT_REASONS": 4, "POWER_VIOLATION": ns}, **MINE) for ns in (5e9, 6.5e9))
    assert last_of(*pages).value(gpu.THROTTLED, reason="power_cap") == 1.5


def energy(*joules):
    return last_of(*(rows({"GPU_ENERGY_JOULES_TOTAL": each}, **MINE) for each in joules)).value(gpu.ENERGY)


def test_energy_is_whole_when_dcgm_collects_less_often_than_it_is_read():
    assert energy(1e6, 1e6, 1e6, 1e6 + 9000, 1e6 + 9000) == 9000


def test_a_blank_or_corrupt_energy_reading_is_no_surge():
    assert energy(1e9, 0, 1e9 + 500) == 500
    assert energy(1e9, 9e11, 1e9, 1e9 + 500) == 500


def test_power_stands_in_for_a_missing_energy_counter_without_counting_twice():
    counted, blank = ({"POWER_USAGE": 100, "GPU_ENERGY_JOULES_TOTAL": n} for n in (5000, 0))
    pages = [counted, blank, {**counted, "GPU_ENERGY_JOULES_TOTAL": 7000}]
    assert last_of(*(rows(page, **MINE) for page in pages)).value(gpu.ENERGY) == 2000


class Filling:
    """A pod with one settled model on a GPU that holds 2 GiB."""

    def __init__(self, models=None, **view):
        self.rig, self.models, self.view = Rig(), models or triton_model("m"), view
        self.step(2)
        assert self.step(2, after=200) == 0

    def step(self, gib, more="", tenant="", **view):
        dcgm = None if gib is None else rows({"FB_USED_BYTES": gib * GIB}, **MINE) + tenant
        page = self.rig.cycle(dcgm, triton_gpu(used=9 * GIB) + self.models + more, **(self.view | view))
        return page.value(gpu.MEMORY_UNEXPLAINED) / GIB


def test_a_leak_is_unexplained_and_a_release_takes_it_back():
    pod = Filling()
    assert [pod.step(gib) for gib in (2.5, 3, 3.5, 3, 1, 1.5)] == [0.5, 1, 1.5, 1, 0, 0.5]


def test_a_slow_load_explains_its_memory_and_a_later_leak_still_shows():
    pod, new = Filling(), triton_model("new")
    assert [pod.step(gib, new, ready={("m", "1")}, after=100) for gib in (3, 5, 7, 9)] == [0] * 4
    assert pod.step(10, new) == 0
    assert pod.step(11, new, after=200) == 1


def test_a_reload_and_a_new_tenant_explain_theirs():
    assert Filling().step(5, line("nv_model_load_duration_secs", 3.5, model="m", version=1)) == 0
    assert Filling().step(5, tenant=rows({"GPU_TEMP": 50}, **THEIRS)) == 0


def test_a_change_of_source_is_no_growth():
    pod = Filling()
    assert [pod.step(gib) for gib in (None, None, 2)] == [0, 0, 0]


def test_an_unloaded_models_failure_lines_do_not_hide_a_leak():
    leftovers = line("nv_inference_request_failure", 3, model="gone", version=1, reason="OTHER")
    assert Filling(triton_model("m") + leftovers, ready={("m", "1")}, configs={"m": ON_GPU}).step(3) == 1


def test_an_ensemble_that_counts_as_version_1_does_not_hide_a_leak():
    assert Filling(ready={("m", "2")}, configs={"m": ModelConfig(platform="ensemble")}).step(3) == 1
