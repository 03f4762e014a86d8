"""The series that the generated rules record. docs/rules.md describes each."""

from enum import Enum

# What the spec says, and to which models it applies.
SPEC_INFO = "triton_slo:spec:info"
DECLARED = "triton_slo:declared_budget:ratio"
MODEL_LAST_SEEN = "triton_slo:model_last_seen:timestamp_seconds"
MODEL_ENTRY = "triton_slo:model_entry:info"
BUDGET = "triton_slo:error_budget:ratio"

# Uptime.
REPLICAS = "triton_slo:replica:info"
MODEL_DOWN = "triton_slo:model_down:bool"

# Counting.
CLOCK = "triton_slo:evaluation:timestamp_seconds"
COUNTERS = "triton_slo:counter:last"
CUSTOM_COUNTERS = "triton_slo:custom_counter:last"
INCREASE = "triton_slo:counts:increase"
LAST_HOUR = "triton_slo:counts:last_hour"
WHOLE_HOURS = "triton_slo:counts:whole_hours"
OPEN_HOURS = "triton_slo:counts:open_hours"
WINDOW = "triton_slo:counts:window"

# Verdicts.
BURN_RATE = "triton_slo:burn_rate:ratio"
BURNING = "triton_slo:burning:ratio"
BUDGET_REMAINING = "triton_slo:error_budget_remaining:ratio"
COVERAGE = "triton_slo:window_coverage:ratio"


class Count(str, Enum):
    """The values of the `of` label."""

    EVENTS = "events"
    BAD = "bad"
    SECONDS = "seconds"  # of observation

    def __str__(self) -> str:
        return self.value
