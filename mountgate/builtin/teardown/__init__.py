"""The reference teardown."""
