"""The names of alerts, and their severities."""

PAGE = "critical"
TICKET = "warning"

SLO_FAST_BURN = "TritonSLOFastBurn"
SLO_SLOW_BURN = "TritonSLOSlowBurn"
SLO_BUDGET_SPENT = "TritonSLOBudgetSpent"
SLO_UNMEASURED = "TritonSLOUnmeasured"
SPEC_MISMATCH = "TritonSpecMismatch"
FLEET_EXPORTER_LOST = "TritonFleetExporterLost"
