"""The implementations that ship with mountgate: the reference, its flaws, and the models."""
