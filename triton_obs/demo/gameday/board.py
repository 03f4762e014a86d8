"""The scoreboard, as Markdown that also reads as plain text, and as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from triton_obs.demo.gameday.evidence import Tally
from triton_obs.demo.gameday.incidents import UPTIME
from triton_obs.demo.gameday.score import Notice, Score, to_owner
from triton_obs.demo.gameday.stage import Mode
from triton_obs.series.alerts import PREFIX

_TITLES = {Mode.TRACES: "With traces", Mode.DEFAULT: "As the chart installs by default"}
_COLUMNS = (
    *("Incident", "Notified", "Bad: client", "Bad: rules", "Bad: Triton"),
    *("First answer", "`> 10`", "Sloth-shaped"),
)
_NOTHING = "-"


def as_markdown(scores: Sequence[Score]) -> str:
    sections = (_section(title, [s for s in scores if s.mode is mode]) for mode, title in _TITLES.items())
    return "\n".join(line for section in sections for line in section)


def as_json(scores: Sequence[Score]) -> str:
    rows = [
        {
            "incident": score.incident.name,
            "mode": score.mode.value,
            "slo": score.incident.slo,
            "notifications": asdict(score.heard),
            "counts": asdict(score.counts),
            "diagnosis": score.diagnosis,
            "shortfalls": list(score.shortfalls()),
        }
        for score in scores
    ]
    return json.dumps(rows, indent=2) + "\n"


def clock(seconds: int) -> str:
    return f"{'-' if seconds < 0 else ''}{abs(seconds) // 60}:{abs(seconds) % 60:02}"


def _section(title: str, scores: Sequence[Score]) -> Iterator[str]:
    yield from (f"### {title}", "", *_table([_COLUMNS, *map(_row, scores)]), "", *_table(_totals(scores)), "")
    for score in scores:
        why = " A default Triton has no series that shows it." if score.blind else ""
        if shortfalls := "; ".join(score.shortfalls()):
            yield from (f"Falls short in {score.incident.name}: {shortfalls}.{why}", "")
    if standing := sum(len(score.heard.standing) for score in scores):
        yield from (f"Not counted: {standing} ticket(s) that the latency objective is unmeasured.", "")


def _row(score: Score) -> Sequence[str]:
    counts, unit = score.counts, " s" if score.incident.slo == UPTIME else ""

    def measured(tally: Tally | None) -> str:
        if tally is None:
            return "unknown"
        error = tally.bad - counts.client.bad
        relative = f" ({error / counts.client.bad:+.1%})" if error and counts.client.bad else ""
        return f"{tally.bad}{unit} of {tally.events}{relative}"

    def ours(notice: Notice) -> str:
        names = " + ".join(name.removeprefix(PREFIX) for name in notice.alerts)
        return f"{clock(notice.seconds)} {names} to {notice.receiver}"

    return (
        score.incident.name,
        ", ".join(map(ours, score.heard.ours)) or _NOTHING,
        measured(counts.client),
        measured(counts.rules),
        measured(counts.triton),
        score.answer,
        *(
            ", ".join(clock(notice.seconds) for notice in notices) or _NOTHING
            for notices in (score.heard.threshold, score.heard.sloth)
        ),
    )


def _totals(scores: Sequence[Score]) -> list[Sequence[str]]:
    real = [score for score in scores if score.incident.owner]

    def of_real(count: int) -> str:
        return f"{count} of {len(real)}"

    def baseline(name: str, notices: Sequence[Sequence[Notice]]) -> Sequence[str]:
        due = [
            sum(notice.seconds >= 0 for notice in each) if score.incident.owner else 0
            for score, each in zip(scores, notices, strict=True)
        ]
        return name, of_real(due.count(1)), str(sum(map(len, notices)) - sum(due)), _NOTHING, _NOTHING

    others = sum(
        not notice.page and not to_owner(score.incident, [notice])
        for score in scores
        for notice in score.heard.ours
    )
    return [
        ("", "Owner notified once", "False pages", "Tickets to others", "Right cause first"),
        (
            "triton-obs",
            of_real(sum(score.notified_once for score in real)),
            str(sum(score.false_pages for score in scores)),
            str(others),
            of_real(sum(score.answer_is_right for score in real)),
        ),
        baseline("`> 10`", [score.heard.threshold for score in scores]),
        baseline("Sloth-shaped", [score.heard.sloth for score in scores]),
    ]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
    padded.insert(1, ["-" * width for width in widths])
    return [f"| {' | '.join(row)} |" for row in padded]
