"""The writer profile: what a container finds in a secret or configMap volume during updates."""
