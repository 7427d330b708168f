"""Print a dead node's journal as a script that shows its teardown's fault."""
