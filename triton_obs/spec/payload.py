"""A probe's request and expected answer, from inline YAML or from JSON in a string, as canonical JSON."""

import json
import re
from typing import Any

from triton_obs.spec.tree import Bare, is_blank, is_null

_INTEGER = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"[+-]?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][+-]?[0-9]+)?")


def request_body(value: object) -> str:
    body = _json_object(value)
    if not isinstance(body.get("inputs"), list):
        raise ValueError(
            "has no list of `inputs`. Write the body of an inference request, such as "
            "{inputs: [{name: IN, datatype: FP32, shape: [1], data: [0.5]}]}."
        )
    return _dump(body)


def expected_outputs(value: object) -> str:
    return _dump(_json_object(value))


def _json_object(value: object) -> dict[str, Any]:
    try:
        data = json.loads(value) if isinstance(value, str) else _typed(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid JSON ({error}). Write it inline, as YAML or JSON.") from None
    if not isinstance(data, dict):
        raise ValueError("is not a mapping. Write keys and values, as YAML or JSON.")
    return data


def _dump(data: dict[str, Any]) -> str:
    try:
        return json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise ValueError("holds a number that JSON cannot carry. Use finite numbers.") from None


def _typed(value: object) -> object:
    """Gives bare scalars YAML 1.2's types, in which `no` is text and `1e3` a number."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, Bare):
        return value
    if is_null(value) or is_blank(value):
        return None
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if _INTEGER.fullmatch(value):
        return int(value)
    return float(value) if _FLOAT.fullmatch(value) else value
