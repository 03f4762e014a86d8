# Triton outside Kubernetes, with the exporter, Prometheus, Grafana and the runbooks. In this folder:
#   triton-obs generate slo.yaml -o out
#   MODELS=/path/to/model_repository docker compose up --build
# Grafana is then at http://localhost:3000 (admin, admin). Every port is published on loopback only.
name: triton-obs

services:
  triton:
    image: nvcr.io/nvidia/tritonserver:26.07-py3
    command: [tritonserver, --model-repository=/models, --metrics-config=summary_latencies=true]
    shm_size: 1g
    volumes: ["${MODELS:?Set MODELS to your model repository}:/models:ro"]
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]
    # Remove this on a machine with no GPU.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  exporter:
    build: ../..
    command: [export, --spec=/etc/triton-obs/slo.yaml, "--triton=http://triton:8000"]
    read_only: true
    restart: unless-stopped
    volumes: ["./slo.yaml:/etc/triton-obs/slo.yaml:ro"]

  runbooks:
    build: ../..
    command: [runbooks, "--listen=0.0.0.0:9421"]
    read_only: true
    restart: unless-stopped
    ports: ["127.0.0.1:9421:9421"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=32d  # more than the spec's window
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./out:/etc/prometheus/out:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/triton-obs.yaml:ro
      - ./out/dashboards:/var/lib/triton-obs:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  prometheus:
