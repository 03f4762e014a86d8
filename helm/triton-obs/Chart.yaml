apiVersion: v2
name: triton-obs
description: SLOs, alerts, dashboards and runbooks for NVIDIA Triton Inference Server
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [triton, slo, prometheus, grafana, gpu]
