"""What the exporter says about its series budget."""

from triton_obs.series.labels import _Value
from triton_obs.series.metric import Metric


class Shed(_Value):
    """What a series without a place of its own was about, from the greatest loss to the least."""

    HEALTH = "health"
    NAMED_SLO = "named_slo"
    GLOB_SLO = "glob_slo"
    DETAIL = "detail"
    VERSION = "version"  # beyond the limit on versions, whatever room there is


SERIES = Metric("triton_exporter_series", "gauge", (), "Series on this page.")
SERIES_LIMIT = Metric("triton_exporter_series_limit", "gauge", (), "The most series that this page may hold.")
SHED_SERIES = Metric(
    "triton_exporter_shed_series", "gauge", ("kind",), "Series that are folded into __other__ or left out."
)
SHORTENED_SERIES = Metric(
    "triton_exporter_shortened_series", "gauge", (), "Series with a label value that was cut to the limit."
)
