"""Incidents, each with all the alerts and notifications that it must cause, and near misses."""

from dataclasses import dataclass

from tests.alerts.world import END, GIB, START, Cluster, during, only, since, steps, total
from triton_obs.series import alerts as a
from triton_obs.series import budget, exported, fleet, gpu, kubernetes, models, traces
from triton_obs.spec import parse_spec

SPEC = parse_spec("""
apiVersion: triton-obs/v1
platform_owner: platform
links: {grafana: https://grafana.example.com, runbooks: https://obs.example.com/runbooks}
receivers:
  search: {page: search-pager, ticket: search-chat}
  platform: {page: platform-pager, ticket: platform-chat}
thresholds: {version_drift: 20m}
defaults:
  owner: search
  labels: {tier: gold}
  availability: 99.9%
  latency: {target: 99%, under: 200ms}
models:
  - {name: "m*"}
  - {name: "up*", uptime: 99.9%}
  - {name: "quiet*", page: false}
  - {name: "sleepy*", scale_to_zero: true}
  - {name: "infra*", owner: platform}
  - name: "llm*"
    runbook: https://wiki.example.com/llm?a=1#top
    thresholds: {queue_time: 2s, load_time: 20m, queue_full: 50%, load_failures: 2}
""")
PAGE, TICKET, PLATFORM_PAGE, PLATFORM_TICKET = (
    "search-pager",
    "search-chat",
    "platform-pager",
    "platform-chat",
)
OUT = during(0, 1)


@dataclass(frozen=True)
class Case:
    stage: object
    fires: frozenset
    notifies: tuple


CASES = {}


def incident(*fires, notifies):
    def register(stage):
        receivers = (notifies,) if isinstance(notifies, str) else tuple(notifies)
        CASES[stage.__name__] = Case(stage, frozenset(fires), receivers)

    return register


near_miss = incident(notifies=())


def series(names=CASES):
    made = {}
    for name in names:
        CASES[name].stage(Cluster(name, made))
    return made


# Outages


@incident(a.MODEL_UNAVAILABLE, a.SLO_UNMEASURED, notifies=PAGE)
def unloaded(cluster):
    cluster.pod().serve(loaded=OUT).serve("m2")


@incident(a.MODEL_UNAVAILABLE, a.SLO_UNMEASURED, a.SLO_FAST_BURN, a.SLO_SLOW_BURN, notifies=PAGE)
def triton_killed(cluster):
    cluster.pod(server=OUT, observers="xy").serve().serve("m2").serve("up")


@incident(a.MODEL_UNAVAILABLE, a.SLO_UNMEASURED, a.POD_CRASH_LOOPING, notifies=PLATFORM_PAGE)
def crashes_with_one_owner_of_everything(cluster):
    cluster.pod(server=OUT).serve("infra").restarts(steps(START, START + 1, START + 2))


@incident(a.MODEL_UNAVAILABLE, a.SLO_UNMEASURED, notifies=TICKET)
def unloaded_with_page_false(cluster):
    cluster.pod().serve("quiet", loaded=OUT)


@incident(a.MODEL_UNAVAILABLE, notifies=PLATFORM_TICKET)
def unloaded_and_in_no_entry(cluster):
    cluster.pod().serve("stray", loaded=OUT, counted=0)


@near_miss
def down_for_a_minute_or_on_one_replica_or_asleep(cluster):
    cluster.pod().serve(loaded=during(0, 1, end=START + 1)).serve("m2", loaded=OUT).serve(
        "sleepy", loaded=OUT
    )
    cluster.pod("b").serve("m2")


@incident(a.SLO_UNMEASURED, notifies=TICKET)
def exporter_killed(cluster):
    cluster.pod(observed=OUT, kubernetes=False).serve().serve("m2")


@near_miss
def rolling_update(cluster):
    """To a new version, a pod every 4 minutes. Each is pending, loads, warms up, and takes over a queue."""
    for n in range(4):
        born = START + 4 * n
        old = cluster.pod(f"old-{n}", alive=since(0, 1, born + 5), server=since(0, 1, born + 4))
        old.serve("up").queue(capacity=16).p99(0.05).restarts(0)
        running, serving = since(1, 0, born + 1.5), since(1, 0, born + 3.5)
        new = cluster.pod(
            f"new-{n}",
            alive=since(1, 0, born),
            pending=since(0, 1, born + 1.5),
            observed=running,
            server=serving,
        )
        cold = {"start": born + 3.5, "end": born + 4.5}
        new.serve("up", version="2").queue(capacity=16, depth=during(16, **cold), wait=during(0.5, **cold))
        new.p99(during(0.5, 0.05, **cold)).restarts(0)
        new.detail(models.LOAD_DURATION, 110).detail(models.LOADS, steps(born + 4), start="cold")
        new.report(exported.SOURCE_SUCCESS, serving, source="metrics")
        new.report(exported.PROBE_SUCCESS, since(1, 0, born + 4), model="up")
        new.on_gpu(gpu.MEMORY_UNEXPLAINED, since(3 * GIB, 0, born + 5), f"GPU-{n}")


# Loads and versions


@incident(a.MODEL_UNAVAILABLE, a.LOAD_FAILING, a.SLO_UNMEASURED, notifies=PAGE)
def fails_to_load(cluster):
    cluster.pod().serve(loaded=OUT).fail_to_load(during(1), steps(START))


@incident(a.LOAD_FAILING, notifies=TICKET)
def a_new_version_keeps_failing(cluster):
    tries = range(START, END, 4)
    cluster.pod().serve().fail_to_load(lambda minute: int(minute) in tries, steps(*tries))


@incident(a.LOAD_FAILING, notifies=TICKET)
def a_model_that_never_loaded(cluster):
    pod = cluster.pod().report(exported.MODEL_UP, since(0, None), model="llm")
    pod.fail_to_load(since(1), steps(START), model="llm", cause="config")


@near_miss
def two_failed_loads_that_a_retry_mends(cluster):
    tries = (START, START + 4)
    cluster.pod(observers="xy").serve().fail_to_load(lambda minute: int(minute) in tries, steps(*tries))


@incident(a.LOAD_SLOW, notifies=TICKET)
def a_slow_load(cluster):
    cluster.pod().serve().detail(models.LOAD_DURATION, since(310, 20))


@incident(a.LOAD_SLOW, notifies=TICKET)
def a_load_that_hangs(cluster):
    cluster.pod().serve().report(
        exported.MODEL_STATE, during(1, None), model="m", version="2", state="loading"
    )


@near_miss
def loads_within_their_thresholds(cluster):
    pod = cluster.pod().serve().detail(models.LOAD_DURATION, since(290, 20))
    pod.report(
        exported.MODEL_STATE, during(1, None, end=START + 4.5), model="m", version="2", state="loading"
    )
    pod.serve("llm").detail(models.LOAD_DURATION, since(900, 20))


@incident(a.RELOADING, notifies=TICKET)
def five_reloads(cluster):
    cluster.pod().serve().detail(models.LOADS, steps(*range(START - 40, START + 1, 10)), start="reload")


@incident(a.RELOADING, notifies=TICKET)
def evicted_and_loaded_again_on_one_replica(cluster):
    cluster.pod().serve()
    thrashing = cluster.pod("b").serve(loaded=lambda minute: minute > START - 40 and minute % 10 > 4)
    thrashing.detail(models.LOADS, 1, start="cold")


@near_miss
def four_reloads_on_each_pod_and_cold_starts_by_design(cluster):
    for name in "ab":
        pod = cluster.pod(name, observers="xy").serve()
        pod.detail(models.LOADS, steps(*range(START, START + 20, 5)), start="reload")
    cluster.pod("c").serve("sleepy").detail(models.LOADS, steps(*range(START, END, 2)), start="cold")


def _canary(cluster, minutes):
    cluster.pod().serve()
    cluster.pod("canary", alive=during(1, end=START + minutes)).serve(version="2")


@incident(a.VERSION_DRIFT, notifies=TICKET)
def a_forgotten_canary(cluster):
    _canary(cluster, 34)


@near_miss
def a_canary_and_two_versions_everywhere(cluster):
    _canary(cluster, 19)
    for name in "bc":
        cluster.pod(name).serve("m2").serve("m2", version="2")


@incident(a.PROBE_FAILING, notifies=TICKET)
def a_probe_fails_on_one_replica(cluster):
    cluster.pod().serve().report(exported.PROBE_SUCCESS, 1, model="m")
    cluster.pod("b").serve(up=OUT).report(exported.PROBE_SUCCESS, OUT, model="m")


@incident(a.PROBE_FAILING, notifies=TICKET)
def a_probe_cannot_be_sent(cluster):
    cluster.pod().serve().report(exported.PROBE_FAILURE, during(1, None), model="m", cause="not_sent")


@near_miss
def a_probe_fails_for_three_minutes(cluster):
    cluster.pod().serve()
    cluster.pod("b").serve().report(exported.PROBE_SUCCESS, during(0, 1, end=START + 3), model="m")


# Queues and latency


@incident(a.SLO_FAST_BURN, a.SLO_SLOW_BURN, notifies=PAGE)
def backend_errors(cluster):
    cluster.pod().serve(failing=during(0.5))


@incident(a.QUEUE_FULL, a.QUEUEING, a.SLO_FAST_BURN, a.LATENCY_REGRESSED, notifies=PAGE)
def overload_that_no_counter_sees(cluster):
    depth = during(16)
    pod = cluster.pod().serve(slow=during(1)).p99(during(1, 0.05))
    # Every fourth scrape comes just as a batch has left.
    pod.queue(capacity=16, depth=lambda minute: depth(minute) / (1 if minute % 2 else 2), wait=during(0.8))


@incident(a.QUEUE_FULL, a.QUEUEING, a.SLO_FAST_BURN, a.SLO_SLOW_BURN, notifies=PAGE)
def overload_with_traces(cluster):
    cluster.pod().serve(failing=during(0.9), slow=during(1)).queue(capacity=16, depth=during(16))


@incident(a.QUEUE_FULL, notifies=TICKET)
def a_full_queue_with_page_false(cluster):
    cluster.pod().serve("quiet").queue(capacity=4, depth=during(4))


@incident(a.QUEUE_FULL, notifies=PAGE)
def a_queue_at_its_entrys_own_threshold(cluster):
    cluster.pod().serve("llm").queue(capacity=10, depth=during(6))


@near_miss
def a_queue_nearly_full_or_full_in_bursts(cluster):
    pod = cluster.pod().serve().queue(capacity=100, depth=during(89), batch=128)
    pod.serve("m2").queue(capacity=8, depth=lambda minute: 8 * (minute % 5 < 1.5))


@incident(a.QUEUEING, a.LATENCY_REGRESSED, notifies=TICKET)
def a_long_wait(cluster):
    cluster.pod().serve().queue(wait=during(0.12)).p99(during(0.19, 0.05))


@incident(a.QUEUEING, notifies=TICKET)
def a_deep_queue(cluster):
    cluster.pod().serve().queue(depth=during(17), instances=2)


@near_miss
def waits_and_depths_within_their_thresholds(cluster):
    pod = cluster.pod(observers="xy").serve().queue(wait=during(0.09), depth=during(16), instances=2)
    pod.serve("m-batching").queue(wait=0.25, delay=0.2).serve("llm").queue(wait=during(1.5))
    pod.serve("m-brief").queue(depth=during(50, end=START + 6))


@incident(a.LATENCY_REGRESSED, notifies=TICKET)
def p99_doubles(cluster):
    cluster.pod().serve().p99(during(0.105, 0.05))


@near_miss
def p99_nearly_doubles_or_is_noise(cluster):
    pod = cluster.pod().serve().p99(during(0.095, 0.05))
    pod.serve("m-rare", rate=10).p99(during(0.15, 0.05)).serve("m-tiny").p99(during(0.003, 0.001))


# GPUs and nodes


def _sharing(cluster, model="m"):
    return [cluster.pod(name, observers="xy").serve(model) for name in "ab"]


def _growth(per_half_hour):
    return lambda minute: max(minute - START, 0) * per_half_hour / 30


@incident(a.GPU_MEMORY_CRITICAL, a.GPU_MEMORY_LEAKING, notifies=PLATFORM_PAGE)
def gpu_memory_fills(cluster):
    for pod in _sharing(cluster):
        pod.on_gpu(gpu.MEMORY_USED_RATIO, since(0.96, 0.5)).on_gpu(gpu.MEMORY_UNEXPLAINED, _growth(3 * GIB))


@incident(a.GPU_MEMORY_CRITICAL, notifies=PLATFORM_TICKET)
def gpu_memory_is_full_with_page_false(cluster):
    cluster.pod().serve("quiet").on_gpu(gpu.MEMORY_USED_RATIO, during(0.99, 0.5))


@incident(a.GPU_MEMORY_LEAKING, notifies=PLATFORM_TICKET)
def gpu_memory_leaks(cluster):
    for pod in _sharing(cluster):
        pod.on_gpu(gpu.MEMORY_UNEXPLAINED, _growth(1.1 * GIB))


@near_miss
def gpu_memory_is_high_or_creeps_or_goes_to_a_neighbours_loads(cluster):
    one, other = _sharing(cluster)
    one.on_gpu(gpu.MEMORY_USED_RATIO, 0.94).on_gpu(gpu.MEMORY_UNEXPLAINED, _growth(0.9 * GIB))
    one.on_gpu(gpu.MEMORY_UNEXPLAINED, _growth(5 * GIB), "GPU-2")
    other.on_gpu(gpu.MEMORY_UNEXPLAINED, 0, "GPU-2")


def _xid(pod, code, fault, minute=START):
    pod.on_gpu(gpu.XID_ERRORS, only(since(1, 0, minute), steps(minute + 1)), xid=code, fault=fault)


@incident(a.GPU_FAULT, a.GPU_DEGRADED, notifies=PLATFORM_PAGE)
def a_gpu_fails_and_takes_its_pods_along(cluster):
    for name in "ab":
        pod = cluster.pod(name, alive=since(0, 1, START + 10)).serve()
        _xid(pod, 48, "hardware")
        _xid(pod, 63, "degraded")
        _xid(pod, 79, "hardware", START + 5)
    cluster.pod("elsewhere").serve()


@incident(a.GPU_FAULT, notifies=PLATFORM_PAGE)
def an_uncorrectable_memory_error(cluster):
    cluster.pod().serve().on_gpu(gpu.ECC_ERRORS, steps(START), kind="uncorrectable")


@incident(a.GPU_FAULT, notifies=PLATFORM_TICKET)
def a_failed_remap_with_page_false(cluster):
    cluster.pod().serve("quiet").on_gpu(gpu.ROW_REMAP_FAILED, since(1))


@incident(a.GPU_DEGRADED, notifies=PLATFORM_TICKET)
def a_gpu_recovers_from_an_error(cluster):
    _xid(cluster.pod().serve(), 94, "degraded")


@near_miss
def an_applications_error_and_old_or_corrected_ones(cluster):
    pod = cluster.pod().serve().on_gpu(gpu.ECC_ERRORS, total(3), kind="correctable")
    pod.on_gpu(gpu.ECC_ERRORS, 2, kind="uncorrectable").on_gpu(gpu.ROW_REMAP_FAILED, 0)
    _xid(pod, 31, "application")


@incident(a.GPU_THROTTLED, notifies=PLATFORM_TICKET)
def two_hot_gpus_on_one_node(cluster):
    for pod in _sharing(cluster):
        for uuid in ("GPU-1", "GPU-2"):
            pod.on_gpu(gpu.THROTTLED, total(during(9)), uuid, reason="thermal")


@near_miss
def a_gpu_at_its_power_cap_and_a_little_warm(cluster):
    for pod in _sharing(cluster):
        pod.on_gpu(gpu.THROTTLED, total(60), reason="power_cap").on_gpu(
            gpu.THROTTLED, total(5), reason="thermal"
        )


@incident(a.CPU_BOUND, notifies=PLATFORM_TICKET)
def a_busy_cpu_beside_an_idle_gpu(cluster):
    for pod in _sharing(cluster):
        pod.report(models.CPU_UTILIZATION, during(0.95, 0.3)).on_gpu(gpu.UTILIZATION, 0.1)


@near_miss
def a_busy_cpu_beside_a_busy_gpu_or_an_idle_model(cluster):
    cluster.pod().serve().report(models.CPU_UTILIZATION, 0.95).on_gpu(gpu.UTILIZATION, 0.25)
    cluster.pod("b").serve("m2", rate=0).report(models.CPU_UTILIZATION, 0.95).on_gpu(
        gpu.UTILIZATION, 0, "GPU-2"
    )
    cluster.pod("c").serve("m3").report(models.CPU_UTILIZATION, 0.85).on_gpu(gpu.UTILIZATION, 0.1, "GPU-3")


# Pods

_THRICE = steps(START, START + 3, START + 6)


@incident(a.POD_CRASH_LOOPING, notifies=PLATFORM_TICKET)
def a_first_deployment_crashes_before_any_exporter_sees_it(cluster):
    pod = cluster.pod(alive=since(1), observed=0, ready=0).restarts(_THRICE)
    pod.describe(
        kubernetes.CONTAINER_INFO, 1, container="triton", image="nvcr.io/nvidia/tritonserver:25.06-py3"
    )


@incident(a.POD_CRASH_LOOPING, notifies=PLATFORM_TICKET)
def crashes_outside_kubernetes(cluster):
    cluster.pod(kubernetes=False).serve().report(models.RESTARTS, _THRICE)


@incident(a.POD_OOM_KILLED, a.POD_CRASH_LOOPING, notifies=PLATFORM_TICKET)
def killed_for_memory(cluster):
    cluster.pod().serve().restarts(_THRICE, "OOMKilled")


@near_miss
def two_restarts_an_old_kill_and_another_programs_crashes(cluster):
    cluster.pod().serve().restarts(steps(START, START + 3)).report(models.RESTARTS, steps(START, START + 3))
    cluster.pod("b").serve().restarts(7, "OOMKilled")
    cluster.pod("c", workload="postgres", observed=0).restarts(_THRICE, "OOMKilled")


def _pending(cluster, name, minutes, **options):
    waiting = during(1, end=START + minutes)
    cluster.pod(name, alive=waiting, pending=1, observed=0, ready=0, **options)


@incident(a.POD_PENDING, notifies=PLATFORM_TICKET)
def two_pods_find_no_gpu(cluster):
    cluster.pod().serve()
    _pending(cluster, "b", 20)
    _pending(cluster, "c", 20)


@near_miss
def pending_for_a_while_or_not_a_triton(cluster):
    cluster.pod().serve()
    _pending(cluster, "b", 14)
    _pending(cluster, "c", 30, workload="triton-ui")


# Telemetry


@incident(a.METRICS_MISSING, notifies=PLATFORM_TICKET)
def the_metrics_port_is_closed(cluster):
    cluster.pod().serve().report(exported.SOURCE_SUCCESS, OUT, source="metrics")


@incident(a.METRICS_MISSING, notifies=PLATFORM_TICKET)
def one_replica_is_not_scraped(cluster):
    cluster.pod().serve()
    cluster.pod("b", observed=OUT).serve()


@near_miss
def a_short_gap_and_a_source_that_no_slo_needs(cluster):
    pod = cluster.pod().serve().report(exported.SOURCE_SUCCESS, during(0, 1, end=START + 5), source="metrics")
    pod.report(exported.SOURCE_SUCCESS, 0, source="index")


def _losing(cluster, *, batches=0.009, spans=0.009, forwarded=0.009, series=0.009):
    pod = cluster.pod().serve()
    for metric, share, good, bad in (
        (traces.TRACE_BATCHES, batches, "accepted", "busy"),
        (traces.TRACE_FORWARDED_BATCHES, forwarded, "sent", "dropped"),
    ):
        pod.report(metric, total(1000 * (1 - share)), result=good)
        pod.report(metric, total(since(1000 * share)), result=bad)
    pod.report(traces.TRACE_SPANS, total(1000)).report(
        traces.TRACE_SPAN_FAULTS, total(99), reason="duplicate"
    )
    pod.report(traces.TRACE_SPAN_FAULTS, total(since(1000 * spans)), reason="incomplete")
    pod.report(budget.SERIES, 1000).report(budget.SHED_SERIES, 500, kind="version")
    pod.report(budget.SHED_SERIES, since(1000 * series), kind="detail")


@incident(a.TELEMETRY_DROPPED, notifies=PLATFORM_TICKET)
def batches_are_lost(cluster):
    _losing(cluster, batches=0.02)


@incident(a.TELEMETRY_DROPPED, notifies=PLATFORM_TICKET)
def spans_are_lost(cluster):
    _losing(cluster, spans=0.02)


@incident(a.TELEMETRY_DROPPED, notifies=PLATFORM_TICKET)
def forwarded_batches_are_lost(cluster):
    _losing(cluster, forwarded=0.02)


@incident(a.TELEMETRY_DROPPED, notifies=PLATFORM_TICKET)
def series_are_lost(cluster):
    _losing(cluster, series=0.02)


@near_miss
def under_one_percent_of_each_is_lost(cluster):
    _losing(cluster)


@incident(a.TRACING_UNSAFE, notifies=PLATFORM_TICKET)
def tracing_on_an_old_release(cluster):
    cluster.pod().serve().report(exported.TRACING_UNSAFE, since(1))


@incident(a.SPEC_MISMATCH, notifies=PLATFORM_TICKET)
def an_exporter_keeps_an_old_spec(cluster):
    cluster.pod().serve().report(exported.SPEC_INFO, since(1, None), digest="old")


@incident(a.FLEET_DISCOVERY_FAILING, notifies=PLATFORM_TICKET)
def the_fleet_exporter_cannot_list_pods(cluster):
    cluster.add(fleet.DISCOVERY_SUCCESS, OUT, shard="0", role="triton")


@incident(a.FLEET_EXPORTER_LOST, notifies=PLATFORM_TICKET)
def the_fleet_exporter_is_killed(cluster):
    cluster.add(fleet.SHARDS, during(None, 1), shard="0")
    cluster.pod(observed=OUT).serve().serve("up")


@near_miss
def the_fleet_exporter_is_upgraded_and_tracing_is_tried(cluster):
    gap = {"end": START + 3}
    cluster.add(fleet.SHARDS, during(None, 1, **gap), shard="0")
    cluster.add(fleet.DISCOVERY_SUCCESS, during(0, 1, **gap), shard="0", role="triton")
    cluster.add(fleet.DISCOVERY_SUCCESS, 0, shard="0", role="dcgm")
    pod = cluster.pod(observed=during(0, 1, **gap)).serve("up")
    pod.report(exported.TRACING_UNSAFE, during(1)).report(exported.SPEC_INFO, during(1, None), digest="old")
