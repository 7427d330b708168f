"""What a container may see after any history of operations. Nothing here makes a system call."""
