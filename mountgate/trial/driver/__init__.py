"""The driver protocol, and adapters that make real programs speak it."""
