"""Describe nodes as data, and say what a teardown may touch. Nothing here makes a system call."""
