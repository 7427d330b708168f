"""Kubernetes' objects and their validation, and the real API server, kubelet and containerd."""
