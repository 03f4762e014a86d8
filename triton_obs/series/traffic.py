"""The series of each model's traffic that dashboards and operational alerts share. No SLO reads them."""

REQUEST_RATE = "triton_model:requests:rate5m"  # by outcome
LATENCY = "triton_model:latency_seconds:quantile5m"  # by kind, percentile and source
MEAN_TIME = "triton_model:request_time_seconds:mean5m"  # by phase
THRESHOLD = "triton_slo:threshold:seconds"  # by slo and kind

PERCENTILES = ("50", "95", "99")

# The `phase` of MEAN_TIME that stands for the whole request.
WHOLE_REQUEST = "total"
