"""Each cause and its near misses, on made-up history in a real Prometheus."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.analysis.past import Past, run
from tests.diagnose.world import MINUTES, SCRAPES, World, then
from triton_obs.analysis.diagnose.findings import Cause
from triton_obs.analysis.wording import moment
from triton_obs.series import exported, gpu, kubernetes, models, recorded, traffic

pytestmark = pytest.mark.slow

SLOWER = then(0.02, 0.08)
QUIET_SEEDS = range(24)
ODD_NAME = 'a"b\\c.*{{é}}\x1b[2J'


def counters_only(world):
    return world.setting(exported.SLO_SOURCE, 1, slo="latency-100ms", accuracy="none", reason="counters_only")


def batching(world, delay):
    return world.setting(models.MAX_QUEUE_DELAY, delay).setting(models.MAX_BATCH_SIZE, 16)


def ensemble(world, **steps):
    for step, behaviour in steps.items():
        world.replica(model=step, **behaviour).setting(models.ENSEMBLE_STEP, 1, step=step)


def threshold(world, seconds):
    world.gauge(traffic.THRESHOLD, seconds, model="m", slo="latency", kind="latency")


def lost(world, *pods):
    for pod in pods:
        world.gauge(kubernetes.POD_READY, 1, pod=pod, condition="true")


# The name, the first answer with the subject or gap that it must name, and what happened.
CASES = {
    "steady": ("healthy", lambda w: w.replica(slow=0.002).replica("b", slow=0.002).device()),
    "errors": ("backend_errors", lambda w: w.replica(errors=then(0, 0.2)).replica("b", errors=then(0, 0.2))),
    "errors-for-ever": ("backend_errors", lambda w: w.replica(errors=0.2)),
    "errors-for-one-minute": ("backend_errors", lambda w: w.replica(errors=then(0, 0.2, 39))),
    "errors-at-low-traffic": ("backend_errors", lambda w: w.replica(rate=0.03, errors=then(0, 1, 28))),
    "errors-within-budget": (
        "healthy",
        lambda w: w.replica(errors=0.005).gauge(recorded.BUDGET, 0.02, model="m", slo="availability"),
    ),
    "errors-that-ended": ("healthy", lambda w: w.replica(errors=then(0, 0.5, 20, 30))),
    "one-failure": (
        "healthy",
        lambda w: w.replica(rate=0.1).counter(
            exported.REQUESTS, then(0, 1, 38, 38.5), pod="a", model="m", version="1", outcome="other"
        ),
    ),
    "failing-canary": (
        "bad_version version=2",
        lambda w: w.replica().replica(version="2", rate=then(0, 1), errors=0.3),
    ),
    "slow-canary": (
        "bad_version version=2",
        lambda w: w.replica(slow=0).replica(version="2", rate=then(0, 1), compute=0.2, slow=0.9),
    ),
    "bad-full-rollout": (
        "bad_version version=2",
        lambda w: w.replica(rate=then(10, 0)).replica(version="2", rate=then(0, 10), errors=0.1),
    ),
    "bad-revision": (
        "bad_version revision=r2",
        lambda w: w.replica().replica("b", revision="r2", observed=then(0, 1), errors=0.1),
    ),
    "old-rollout": (
        "backend_errors",
        lambda w: w.replica(rate=then(10, 0, 5)).replica(
            version="2", rate=then(0, 10, 5), errors=then(0, 0.1)
        ),
    ),
    "both-versions-fail": (
        "backend_errors",
        lambda w: w.replica(errors=then(0, 0.1)).replica(version="2", rate=1, errors=then(0, 0.1)),
    ),
    "version-that-was-always-slower": (
        "traffic_surge",
        lambda w: w.replica(rate=then(10, 40), queue=then(0.001, 0.5)).replica(version="2", compute=0.1),
    ),
    "surge": ("traffic_surge", lambda w: w.replica(rate=then(10, 40), queue=then(0.001, 0.3))),
    "surge-into-larger-batches": (
        "traffic_surge",
        lambda w: w.replica(rate=then(10, 80), batch=then(1, 8), compute=SLOWER, queue=then(0.001, 0.3)),
    ),
    "surge-behind-a-full-queue": (
        "traffic_surge",
        lambda w: w.replica(rate=then(10, 14), queue=then(0.001, 0.2), depth=then(0, 8)).setting(
            models.QUEUE_CAPACITY, 8
        ),
    ),
    "surge-on-a-model-that-always-missed-its-objective": (
        "traffic_surge",
        lambda w: w.replica(rate=then(10, 40), queue=then(0.001, 0.3), slow=0.05),
    ),
    "surge-soon-after-the-hold": (
        "traffic_surge",
        lambda w: w.replica(
            rate=np.r_[[0] * 72, 50, 10, 10, 10, 10, 18, 18, 18],
            queue=then(0.001, 0.3, 38.5),
            observed=then(0, 1, 34),
        ),
    ),
    "surge-with-only-the-hold-before-it": (
        "traffic_surge",
        lambda w: w.replica(
            rate=np.r_[[0] * 76, 30, 10, 40, 40], queue=then(0.001, 0.3, 39), observed=then(0, 1, 36.5)
        ),
    ),
    "queueing-with-only-the-hold-before-it": (
        "too_few_instances",
        lambda w: w.replica(
            rate=np.r_[[0] * 76, 30, 10, 10, 10], queue=then(0.001, 0.3, 39), observed=then(0, 1, 36.5)
        ),
    ),
    "surge-that-is-absorbed": ("healthy", lambda w: w.replica(rate=then(10, 40))),
    "replica-lost": (
        "too_few_instances",
        lambda w: w.replica(rate=then(10, 20), queue=then(0.001, 0.3)).replica("b", observed=then(1, 0)),
    ),
    "always-rejecting": ("too_few_instances", lambda w: w.replica(rejected=0.1, queue=0.3)),
    "longer-batch-delay": (
        "batching_delay",
        lambda w: batching(w.replica(queue=then(0.001, 0.15), batch=then(1, 3)), then(0.001, 0.2)),
    ),
    "always-long-batch-delay": (
        "batching_delay",
        lambda w: batching(w.replica(queue=0.15, batch=3, slow=0.7), 0.2),
    ),
    "queue-beyond-the-batch-delay": (
        "too_few_instances",
        lambda w: batching(w.replica(queue=then(0.01, 0.5), batch=16), 0.05),
    ),
    "harmless-batch-delay": ("healthy", lambda w: batching(w.replica(queue=0.04, batch=2, slow=0), 0.05)),
    "slower": ("slower_compute", lambda w: counters_only(w.replica(compute=SLOWER))),
    "slower-and-so-queueing": ("slower_compute", lambda w: w.replica(compute=SLOWER, queue=then(0.001, 1))),
    "slower-for-most-of-history": ("slower_compute", lambda w: w.replica(compute=then(0.02, 0.08, 6))),
    "slower-with-two-minutes-of-past": (
        "slower_compute",
        lambda w: w.replica(compute=then(0.02, 0.08, 38.5), observed=then(0, 1, 36)),
    ),
    "slower-at-low-traffic": ("slower_compute", lambda w: w.replica(rate=0.1, compute=SLOWER)),
    "slower-again": (
        "slower_compute",
        lambda w: w.replica(compute=np.maximum(SLOWER, then(0.02, 0.5, 15, 22))),
    ),
    "mean-always-over-the-threshold": ("slower_compute", lambda w: threshold(w.replica(compute=0.3), 0.1)),
    "a-little-slower": ("healthy", lambda w: w.replica(compute=then(0.02, 0.025), slow=0)),
    "slower-by-microseconds": ("healthy", lambda w: w.replica(compute=then(0.0002, 0.0008), queue=0.0001)),
    "tail": ("slow_tail", lambda w: w.replica(compute=then(0.02, 0.024), slow=then(0, 0.04))),
    "tail-unseen": (
        "cannot_tell slo_unmeasured",
        lambda w: counters_only(w.replica(compute=then(0.02, 0.024))),
    ),
    "slow-replica": ("slow_replica pod=b", lambda w: w.replica().replica("b", compute=SLOWER).replica("c")),
    "slow-replica-of-a-version": (
        "slow_replica pod=b",
        lambda w: (
            w.replica()
            .replica("b", version="2", compute=then(0.02, 0.2))
            .replica("c", version="2")
            .replica("d", version="2")
        ),
    ),
    "one-slow-replica-of-many": (
        "slow_replica pod=z",
        lambda w: [w.replica(pod, compute=SLOWER if pod == "z" else 0.02) for pod in "abcdefghiz"],
    ),
    "slower-replica-within-its-objective": (
        "healthy",
        lambda w: [w.replica(pod, compute=SLOWER if pod == "z" else 0.02, slow=0) for pod in "abcdefghiz"],
    ),
    "replica-that-was-always-slower": ("healthy", lambda w: w.replica().replica("b", compute=0.08)),
    "small-slow-canary": (
        "bad_version version=2",
        lambda w: w.replica(rate=50).replica(version="2", rate=then(0, 1), compute=0.2),
    ),
    "all-replicas-slow": ("slower_compute", lambda w: w.replica(compute=SLOWER).replica("b", compute=SLOWER)),
    "failing-replica": ("failing_replica pod=b", lambda w: w.replica().replica("b", errors=then(0, 0.3))),
    "failing-step": (
        "ensemble_step step=rank",
        lambda w: ensemble(
            w.replica(errors=then(0, 0.2)), embed={"compute": SLOWER}, rank={"errors": then(0, 0.2)}
        ),
    ),
    "slow-step": (
        "ensemble_step step=embed",
        lambda w: ensemble(w.replica(compute=then(0.04, 0.1)), embed={"compute": SLOWER}, rank={}),
    ),
    "step-that-fails-for-others": ("healthy", lambda w: ensemble(w.replica(), rank={"errors": then(0, 0.2)})),
    "busier-tenant": (
        "noisy_neighbour neighbour=trainer",
        lambda w: w.replica(compute=SLOWER).device(
            gpu.TENANT_UTILIZATION, then(0, 0.7), tenant_pod="trainer"
        ),
    ),
    "busier-model": (
        "noisy_neighbour neighbour=llm",
        lambda w: w.replica(compute=SLOWER).device(gpu.MODEL_BUSY, then(1, 20), model="llm", version="1"),
    ),
    "new-tenant": (
        "noisy_neighbour neighbour=trainer",
        lambda w: (
            w.replica(compute=SLOWER)
            .device(gpu.TENANT_INFO, then(None, 1, 33), tenant_pod="trainer")
            .device(gpu.UTILIZATION, then(0.3, 0.95))
        ),
    ),
    "steady-tenant": (
        "slower_compute",
        lambda w: w.replica(compute=SLOWER).device(gpu.TENANT_UTILIZATION, 0.5, tenant_pod="trainer"),
    ),
    "harmless-tenant": (
        "healthy",
        lambda w: w.replica().device(gpu.TENANT_UTILIZATION, then(0, 0.7), tenant_pod="trainer"),
    ),
    "memory-full": ("gpu_memory", lambda w: w.replica(errors=then(0, 0.1)).device(values=then(0.7, 0.99))),
    "memory-full-and-no-harm-yet": ("gpu_memory", lambda w: w.replica().device(values=then(0.7, 0.97))),
    "memory-leak": (
        "gpu_memory",
        lambda w: w.replica().device().device(gpu.MEMORY_UNEXPLAINED, np.arange(SCRAPES) * 2**26),
    ),
    "memory-always-full": ("backend_errors", lambda w: w.replica(errors=then(0, 0.1)).device(values=0.96)),
    "memory-of-an-unused-gpu": ("healthy", lambda w: w.replica(device="cpu").device(values=0.99)),
    "hot": (
        "gpu_throttled",
        lambda w: w.replica(compute=SLOWER).device(gpu.THROTTLED, then(0, 20), reason="thermal"),
    ),
    "usual-power-cap": (
        "slower_compute",
        lambda w: w.replica(compute=SLOWER).device(gpu.THROTTLED, 20, reason="power_cap"),
    ),
    "xid": (
        "gpu_fault",
        lambda w: w.replica(errors=then(0, 1)).device(
            gpu.XID_ERRORS, then(0, 1, 34, 34.5), xid="79", fault="hardware"
        ),
    ),
    "xid-of-the-model": (
        "backend_errors",
        lambda w: w.replica(errors=then(0, 1)).device(
            gpu.XID_ERRORS, then(0, 1), xid="13", fault="application"
        ),
    ),
    "failed-load": (
        "load_failed",
        lambda w: w.replica(state=then("ready", "unavailable")).setting(
            models.LOAD_FAILURE, then(None, 1), cause="config"
        ),
    ),
    "failed-load-beside-errors": (
        "backend_errors",
        lambda w: w.replica(errors=then(0, 0.2)).setting(models.LOAD_FAILURE, 1, version="7", cause="config"),
    ),
    "loading": ("model_loading", lambda w: w.replica(state=then("ready", "loading"))),
    "unloaded": ("model_unloaded", lambda w: w.replica(state=then("ready", "unloaded"))),
    "killed": (
        "triton_down pod=a",
        lambda w: w.replica(state=then("ready", "unavailable"), server_up=then(1, 0)),
    ),
    "pods-gone": (
        "triton_down",
        lambda w: w.replica(observed=then(1, 0)).gauge(recorded.MODEL_DOWN, then(0, 1), model="m"),
    ),
    "restarted": ("restart pod=a", lambda w: w.replica(restarts=then(0, 1, 38, 38.5))),
    "restarted-long-ago": ("healthy", lambda w: w.replica(restarts=then(0, 1, 10, 10.5))),
    "rolling-update": (
        "healthy",
        lambda w: w.replica(observed=then(1, 0, 38)).replica("b", revision="r2", observed=then(0, 1, 37.5)),
    ),
    "hung": ("stalled pod=a", lambda w: w.replica(rate=then(10, 0), depth=then(0, 40))),
    "wrong-answers": (
        "probe_failing",
        lambda w: w.replica().gauge(exported.PROBE_FAILURE, 1, pod="a", model="m", cause="wrong_output"),
    ),
    "exporter-lost": ("cannot_tell not_observed", lambda w: w.replica(observed=then(1, 0, 39))),
    "exporter-frozen": (
        "cannot_tell not_observed",
        lambda w: (w.gauge(exported.LAST_POLL, w.past.start, pod="a", instance="sidecar"), w.replica()),
    ),
    "one-exporter-lost": (
        "cannot_tell replica_not_observed",
        lambda w: lost(w.replica().replica("b", observed=then(1, 0)), "a", "b"),
    ),
    "times-shed": (
        "cannot_tell no_times",
        lambda w: w.setting(models.REQUEST_TIME, then(0, None, 5), instance="sidecar").replica(),
    ),
    "idle": ("cannot_tell no_traffic", lambda w: w.replica(rate=then(10, 0, 30))),
    "idle-but-probed": (
        "healthy",
        lambda w: w.replica(rate=0).gauge(exported.PROBE_SUCCESS, 1, pod="a", model="m"),
    ),
    "second-observer": ("healthy", lambda w: w.replica(observers=("sidecar", "fleet"))),
}


@pytest.fixture(scope="module")
def diagnose():
    past = Past()
    for name, (_, stage) in CASES.items():
        stage(World(past, name))
    for name, observers in (("once", ["sidecar"]), ("twice", ["sidecar", "fleet"])):
        World(past, name).replica(errors=then(0, 0.2), compute=SLOWER, observers=observers)
    for seed in QUIET_SEEDS:
        World(past, f"quiet-{seed}", seed).replica(rate=0.03 * (1 + seed % 4))
    World(past, "odd").replica(ODD_NAME, model=ODD_NAME, errors=0.5)
    with past.served() as server:

        def diagnose(namespace, *flags, model="m", minute=MINUTES, text=False):
            where = ["--prometheus", server.url, *(["--namespace", namespace] if namespace else [])]
            result = run(
                "diagnose", model, *where, "--at", moment(past.time(minute)), *flags, *["--json"] * (not text)
            )
            return result if text else json.loads(result.stdout)

        yield diagnose


@pytest.mark.parametrize("name", CASES)
def test_first_answer(diagnose, name):
    found = diagnose(name)
    answer, *details = CASES[name][0].split()
    assert found["answer"] == answer, json.dumps(found, indent=1)
    subject = found["causes"][0]["subject"] if found["causes"] else {}
    assert set(details) <= {*(f"{k}={v}" for k, v in subject.items()), *(gap["gap"] for gap in found["gaps"])}
    assert all(cause["evidence"] and cause["action"] for cause in found["causes"])


def test_every_cause_is_staged_and_documented():
    manual = (Path(__file__).parents[2] / "docs/diagnose.md").read_text()
    assert {cause.value for cause in Cause} <= {answer.split()[0] for answer, _ in CASES.values()}
    assert [cause.value for cause in Cause if f"| `{cause.value}` |" not in manual] == []


@pytest.mark.parametrize("name", ["errors", "slower", "surge", "tail", "slower-again"])
def test_onset_is_found(diagnose, name):
    assert diagnose(name)["since"] == moment(Past().time(34))


def test_chance_is_no_cause_in_a_quiet_model(diagnose):
    assert [seed for seed in QUIET_SEEDS if diagnose(f"quiet-{seed}")["causes"]] == []


def test_a_second_observer_changes_nothing(diagnose):
    once, twice = (json.dumps(diagnose(name)).replace(name, "") for name in ("once", "twice"))
    assert once == twice


def test_an_incident_that_is_over_names_the_time_to_ask_about(diagnose):
    hint = diagnose("errors-that-ended")["observations"][-1]
    assert diagnose("errors-that-ended", *hint.split()[-2:])["answer"] == "backend_errors"
    assert diagnose("errors-that-ended", minute=19)["answer"] == "healthy"


def test_text_has_evidence_action_and_link(diagnose):
    text = diagnose("failing-canary", "--grafana", "https://grafana.example/", text=True).stdout
    assert "1. Version 2 does worse than the others. [bad_version]" in text
    assert "Next: Roll back version 2" in text
    assert "https://grafana.example/d/triton-obs-debug?from=" in text
    assert "var-namespace=failing-canary&var-model=m&var-version=2" in text
    assert "Triton is healthy, look outside it" in diagnose("steady", text=True).stdout
    assert "The data cannot tell" in diagnose("exporter-lost", text=True).stdout


def test_names_stay_text(diagnose):
    assert diagnose("odd", model=ODD_NAME)["answer"] == "backend_errors"
    assert "\x1b" not in diagnose("odd", model=ODD_NAME, text=True).stdout


@pytest.mark.parametrize(
    ("namespace", "flags", "model", "message"),
    [
        (None, [], "m", "Choose one with --namespace"),
        ("failing-step", [], "rnak", "rank"),
        ("steady", ["--at", "yesterday"], "m", "is not a time"),
        ("steady", ["--at", "2999-01-01"], "m", "in the future"),
        ("steady", ["--history", "1s"], "m", "is not between"),
    ],
)
def test_bad_input_is_named(diagnose, namespace, flags, model, message):
    result = diagnose(namespace, *flags, model=model, text=True)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
