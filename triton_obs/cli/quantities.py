"""Types of options that take a quantity, spelled as in the spec, or a time."""

import time
from collections.abc import Callable

import click

from triton_obs.analysis.period import parse_time
from triton_obs.errors import UserError
from triton_obs.spec.model import DAY, MINUTE
from triton_obs.spec.units import format_duration, parse_duration


def duration(shortest: int, longest: int) -> Callable[[str], int]:
    """Whole seconds."""

    def duration(text: str) -> int:  # click shows the name
        try:
            seconds = parse_duration(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        if not shortest <= seconds <= longest:
            bounds = " and ".join(map(format_duration, (shortest, longest)))
            raise click.BadParameter(f"{text} is not between {bounds}.")
        return int(seconds)

    return duration


def instant(text: str) -> int:
    """A past Unix time, from a date and time, a duration before now, or `now`."""
    now = time.time()
    try:
        at = parse_time(text, now)
    except UserError as error:
        raise click.BadParameter(str(error)) from None
    if not 365 * DAY < at <= now + MINUTE:
        raise click.BadParameter(f"{text} is in the future, or before 1971. A time without a zone is UTC.")
    return int(min(at, now))


at_option = click.option(
    "--at", metavar="TIME", type=instant, help="As of 2025-03-01T14:30 (UTC unless stated), or of 2h ago."
)
