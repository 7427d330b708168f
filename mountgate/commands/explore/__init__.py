"""Search for failures that no scenario shows, and reduce each to a scenario of its own."""
