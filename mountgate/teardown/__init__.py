"""The teardown profile: what a reset or uninstall command does to a dead node."""
