global:
  scrape_interval: 30s

rule_files:
  - out/recording_rules/*.yaml
  - out/alerts/*.yaml

scrape_configs:
  - job_name: triton-obs
    honor_labels: true
    static_configs:
      - targets: [exporter:9420]
