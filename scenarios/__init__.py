"""The suite: one file for each family. docs/writing-scenarios.md says how to add one."""
