"""Measurements as a person reads them."""

from collections.abc import Sequence
from datetime import datetime, timezone

_LISTED = 3


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def seconds(value: float) -> str:
    return f"{number(value)}s" if abs(value) >= 1 else f"{number(value * 1000)}ms"


def share(value: float) -> str:
    return f"{number(value * 100)}%"


def size(value: float) -> str:
    return f"{number(value / 2**30)} GiB"


def moment(unix: float) -> str:
    return datetime.fromtimestamp(unix, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def listed(names: Sequence[str]) -> str:
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more} more" if more > 0 else "")


def printable(text: str) -> str:
    """Label values are anyone's text, and a terminal obeys control characters."""
    return "".join(char if char.isprintable() else " " for char in text)
