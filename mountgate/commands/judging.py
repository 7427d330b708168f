"""`check`, for the guests of a matrix."""

from mountgate.commands.check import check

__all__ = ["check"]
