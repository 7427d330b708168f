"""Mistakes that the csi profile must catch."""
