"""Build the dead node that `spec.hazards` describes, with real mounts. This runs inside it."""
