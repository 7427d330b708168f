"""The `mountgate` command, with a module or a package for each of its subcommands."""
