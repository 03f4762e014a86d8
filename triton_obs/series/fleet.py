"""What the exporter serves about itself in fleet mode."""

from triton_obs.series.metric import Metric

SHARDS = Metric("triton_fleet_shards", "gauge", ("shard",), "How many shards this one is among.")
