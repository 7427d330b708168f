"""The reference's parts that fill a volume from Kubernetes' objects."""
