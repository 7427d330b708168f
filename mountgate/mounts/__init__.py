"""The mounts profile: how a whole node mounts volumes for pods, and cleans up after them."""
