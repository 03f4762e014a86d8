"""What Triton's three kinds of span mean.

    InferRequest        the front end's span: when the request came and each response left
      <model>           one call of a model; an ensemble's steps and BLS calls nest under it
        compute         the backend's execution, if there was one

Times are Unix nanoseconds, and 0 where the event is missing.
"""

import msgspec

from triton_obs.exporter.traces.otlp import Span

FRONT_END = "InferRequest"
COMPUTE = "compute"

# The start of either is no use: a slow upload is the caller's time, and gRPC's wait includes idling.
_RECEIPTS = frozenset({"HTTP_RECV_END", "GRPC_WAITREAD_END"})
_SENDS = frozenset({"HTTP_SEND_START", "GRPC_SEND_START"})
_LONGEST_NAME = 255  # a model is a directory


class Call(msgspec.Struct, gc=False):
    """A model's span."""

    trace_id: str
    span_id: str
    parent_id: str
    key: tuple[str, str]  # model and version
    nested: bool
    probe: bool
    started: int
    queued: int
    ended: int
    accepted: bool = False  # set once it is counted so; no other call is timed


class Responses(msgspec.Struct, gc=False):
    asked: int  # when the request had been read, and before it was parsed
    first: int
    last: int


class Execution(msgspec.Struct, gc=False):
    started: int
    ended: int


def read_call(span: Span, probe_prefix: str) -> Call | None:
    """None unless this is a model's span. Its name cannot tell: a model may be called `compute`."""
    attributes = {attribute.key: attribute.value for attribute in span.attributes}
    model = attributes.get("triton.model_name")
    version = attributes.get("triton.model_version")
    if model is None or version is None or not 0 < len(model.string_value) <= _LONGEST_NAME:
        return None
    caller = attributes.get("triton.trace_parent_id")
    request_id = attributes.get("triton.request_id")
    events = {event.name: event.time_unix_nano for event in span.events}
    if "QUEUE_START" not in events and "REQUEST_END" not in events:
        return None  # stripped of its events on the way; it must not pass for a rejection
    return Call(
        span.trace_id,
        span.span_id,
        span.parent_span_id,
        (model.string_value, version.string_value[:20] or str(version.int_value)),
        nested=bool(caller and caller.int_value),
        probe=bool(probe_prefix and request_id and request_id.string_value.startswith(probe_prefix)),
        started=events.get("REQUEST_START", 0),
        queued=events.get("QUEUE_START", 0),
        ended=events.get("REQUEST_END", 0),
    )


def read_responses(span: Span) -> Responses:
    asked = first = last = sent = 0
    for event in span.events:
        name, time = event.name, event.time_unix_nano
        if name == "INFER_RESPONSE_COMPLETE":
            first, last = min(first or time, time), max(last, time)
        elif name in _SENDS:
            sent = max(sent, time)
        elif name in _RECEIPTS:
            asked = time
    # A gRPC stream has INFER_RESPONSE_COMPLETE for its first response only. An HTTP stream has it
    # for each, and sends that are stamped with the machine's boot. The later of the two suits both.
    return Responses(asked, first, max(last, sent))


def read_execution(span: Span) -> Execution:
    events = {event.name: event.time_unix_nano for event in span.events}
    return Execution(events.get("COMPUTE_START", 0), events.get("COMPUTE_END", 0))
