"""Faults that are read from a manifest, since a stand-in could not show them."""
