"""What each release of Triton can do."""

import re
from dataclasses import dataclass

_MONTH_OF_2_19 = 22 * 12 + 1  # 22.02, counting months from zero


@dataclass(frozen=True)
class Release:
    minor: int  # of 2.x
    patch: int = 0

    @classmethod
    def parse(cls, version: str) -> "Release | None":
        match = re.match(r"2\.(\d{1,3})(?:\.(\d{1,3}))?", version)
        return cls(int(match[1]), int(match[2] or 0)) if match else None

    @property
    def container(self) -> str:
        """The YY.MM tag of NVIDIA's image. There is one minor a month, except that 25.07 is 2.59.1."""
        if self.minor < 19:
            return ""
        skipped = (self.minor, self.patch) >= (59, 1)
        year, month = divmod(_MONTH_OF_2_19 + self.minor - 19 + skipped, 12)
        return f"{year}.{month + 1:02}"

    @property
    def crashes_under_tracing(self) -> bool:
        return 37 <= self.minor <= 56  # 23.08 to 25.03

    @property
    def hides_returned_errors(self) -> bool:
        """A Python model's response that holds an error is counted as a success."""
        return self.minor >= 47  # 24.06

    @property
    def counts_queue_timeouts(self) -> bool:
        return self.minor >= 48  # 24.07

    @property
    def doubles_ensemble_failures(self) -> bool:
        return self.minor >= 48  # 24.07

    @property
    def gives_errors_their_status(self) -> bool:
        return self.minor >= 42  # 24.01; before that, every error is a 400

    @property
    def has_histogram_for_all_models(self) -> bool:
        return self.minor >= 65  # 26.01; before that, for streaming models only
