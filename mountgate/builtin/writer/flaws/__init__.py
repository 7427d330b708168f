"""Mistakes that the writer profile must catch."""
