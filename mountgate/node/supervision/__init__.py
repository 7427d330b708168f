"""Supervise a child process: a driver, a CSI plugin, a daemon of Kubernetes or a virtual machine.

child            wait for it with a deadline, say how it has exited, and end it
output           keep the end of what it prints, and search all of that for secrets
followed_output  the same in a thread, for a child that prints while we wait for something else
"""
