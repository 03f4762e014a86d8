"""The series of kube-state-metrics that the rules read, where it runs."""

POD_READY = "kube_pod_status_ready"
POD_PHASE = "kube_pod_status_phase"
POD_OWNER = "kube_pod_owner"
POD_STARTED = "kube_pod_start_time"
CONTAINER_INFO = "kube_pod_container_info"
CONTAINER_RESTARTS = "kube_pod_container_status_restarts_total"
CONTAINER_LAST_TERMINATED = "kube_pod_container_status_last_terminated_reason"
