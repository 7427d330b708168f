"""Print the journal of a writer's runs as a script that shows its fault."""
