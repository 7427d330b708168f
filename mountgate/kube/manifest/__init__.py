"""Kubernetes objects: loading, validation and the expected view. Pure: no system calls."""
