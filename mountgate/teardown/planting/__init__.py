"""Build the dead node that a set of hazards describes, with real mounts."""
