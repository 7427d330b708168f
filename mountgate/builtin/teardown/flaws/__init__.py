"""Mistakes that the teardown profile must catch."""
