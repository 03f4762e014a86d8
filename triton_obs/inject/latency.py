"""The flags that make a Triton report latency, by what its release can do."""

import re
from collections.abc import Iterator

from triton_obs.errors import UserError
from triton_obs.triton.release import Release

SOURCES = ("auto", "histogram", "summaries", "traces")
OTLP_ADDRESS = "127.0.0.1:4318"

_SUMMARIES = "--metrics-config=summary_latencies=true"
_HISTOGRAM = "--metrics-config=histogram_latencies=true"
_TRACES = (
    "--trace-config=mode=opentelemetry",
    "--trace-config=level=TIMESTAMPS",
    "--trace-config=rate=1",
    f"--trace-config=opentelemetry,url=http://{OTLP_ADDRESS}/v1/traces",
)
_BATCHING = (
    "--trace-config=opentelemetry,bsp_max_queue_size=16384",
    "--trace-config=opentelemetry,bsp_schedule_delay=1000",
)
TRACE_FLAGS = (*_TRACES, *_BATCHING)
# An older Triton does not start with the flag, or makes no span for a model.
_SINCE = {"summaries": Release(33), "traces": Release(36), "histogram": Release(52)}
_BATCHING_SINCE = Release(43)


def release_of(text: str) -> Release | None:
    """From 25.04 or 2.57.0, as such or in an image's tag, such as r25.04-py3."""
    if month := re.search(r"(?<![\d.])[2-9]\d\.(?:0[1-9]|1[0-2])(?!\d)", text):
        releases = (Release(minor, patch) for minor in range(19, 1000) for patch in (0, 1))
        # All that matters of a release before 22.02 is that it is old.
        return next((each for each in releases if each.container == month[0]), Release(0))
    return Release.parse(text) if re.fullmatch(r"2\.\d+(\.\d+)?", text) else None


def release_of_image(image: str) -> Release | None:
    """Only NVIDIA's own kind of tag counts: 2.3.0 on someone's image is their version, not Triton's."""
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    return release_of(tag) if re.match(r"r?\d\d\.\d\d(?:$|-)", tag) else None


def latency_flags(source: str, release: Release | None, *, force: bool) -> list[str]:
    if release is None:
        if source == "auto" or not force:
            raise UserError(
                "the image's tag does not say which release of Triton it holds. "
                "State it, as in --triton-release 25.04."
            )
        return list(_flags(source, None))
    if source == "auto":
        source = "histogram" if release.has_histogram_for_all_models else "summaries"
        # Summaries time only the hand-off of a stream; the histogram has its first response.
        streams = source == "summaries" and release.minor >= _SINCE["histogram"].minor
        return latency_flags(source, release, force=force) + ([_HISTOGRAM] if streams else [])
    if release.minor < _SINCE[source].minor and not force:
        raise UserError(f"--latency {source} needs Triton {_SINCE[source].container} or later. Upgrade it.")
    if source == "traces" and release.crashes_under_tracing and not force:
        raise UserError(
            f"Triton {release.container} can hang or crash under tracing, as can all from 23.08 to 25.03. "
            "Upgrade it, use --latency auto, or accept the risk with --force."
        )
    return list(_flags(source, release))


def _flags(source: str, release: Release | None) -> Iterator[str]:
    if source == "traces":
        yield from _TRACES
        if release is None or release.minor >= _BATCHING_SINCE.minor:
            yield from _BATCHING
    else:
        yield _SUMMARIES if source == "summaries" else _HISTOGRAM


def missing_flags(wanted: list[str], command_line: str) -> list[str]:
    """A setting that the command line makes differently is the user's, and is not overridden."""
    missing = []
    for flag in wanted:
        setting, _, value = flag.rpartition("=")
        option, _, key = setting.partition("=")
        stated = re.findall(rf"""{option}[=\s]+["']?{re.escape(key)}=([^\s"']*)""", command_line)
        if not stated:
            missing.append(flag)
        elif stated[-1].lower() != value.lower() and not key.startswith(("rate", "opentelemetry,bsp_")):
            forward = " To keep a collector, add --arg=--otlp-forward=URL." if key.endswith("url") else ""
            raise UserError(
                f"Triton already has {setting}={stated[-1]}. Remove that, or leave out --latency.{forward}"
            )
    return missing
