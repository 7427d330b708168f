"""Mistakes that the mounts profile must catch."""
