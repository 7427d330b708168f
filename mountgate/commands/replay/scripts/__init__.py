"""Work out what a command or a shell script would start and write to. Nothing is ever run."""
