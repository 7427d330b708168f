"""Plant files, mounts and processes in a node, as a list of operations. This runs inside it."""
