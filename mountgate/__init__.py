"""Reproduce Kubernetes volume bugs on real mounts, and judge any implementation by them."""

__version__ = "0.1.0"
