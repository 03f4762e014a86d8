"""The description of one metric family that the exporter serves."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    name: str  # as exposed, `_total` included; a histogram's has no suffix
    type: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]  # besides `namespace` and `pod`, which name the Triton observed
    help: str

    def __str__(self) -> str:
        return self.name
