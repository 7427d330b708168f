"""A run, without pytest: its configuration, its machines, its results and its verdict."""
