"""The exporter: sources, then join, count, limit and serve."""
