"""The series of kube-state-metrics that the rules read, where it runs."""

POD_READY = "kube_pod_status_ready"
