"""What is wrong with a spec, gathered so that its author hears all of it at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from triton_obs.errors import UserError

MAX_SHOWN = 1000


class Place(NamedTuple):
    file: str
    line: int = 0  # 0: the file as a whole

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Problem(NamedTuple):
    place: Place
    message: str  # the cause, then the remedy

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class SpecError(UserError):
    """Reads as one line for each problem, in the order of the files."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_SHOWN]]
        if len(self.problems) > MAX_SHOWN:
            lines.append(f"... and {len(self.problems) - MAX_SHOWN} more.")
        return "\n".join(lines)


def refusal(place: Place, message: str) -> SpecError:
    """For a problem after which there is no use in reading on."""
    return SpecError([Problem(place, message)])


class Report:
    """Collects the errors and warnings of one load."""

    def __init__(self, *, lenient: bool) -> None:
        self.lenient = lenient
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def __len__(self) -> int:
        return len(self.errors) + len(self.warnings)

    def error(self, place: Place, message: str) -> None:
        self.errors.append(Problem(place, message))

    def warning(self, place: Place, message: str) -> None:
        self.warnings.append(Problem(place, f"warning: {message}"))

    def finish(self, warn: Callable[[str], None]) -> None:
        for warning in sorted(set(self.warnings)):
            warn(str(warning))
        if self.errors:
            raise SpecError(self.errors)


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The remedy for a word that is none of the known ones."""
    import difflib

    choices = {word.lower(): word for word in known}
    typed = typed.lower()[:100]
    near = difflib.get_close_matches(typed, choices, n=1, cutoff=0.65)
    near = near or [word for word in choices if len(typed) > 2 and word.startswith(typed)]
    return f"Did you mean {choices[near[0]]!r}?" if near else f"Use one of: {', '.join(choices.values())}."
