"""Throw-away nodes: namespaces, a root that forgets, and the processes inside.

    harness ── server ── keeper ── init (PID 1) ── drivers, commands, containers
               one per   one per   does the harness's calls inside the node
               worker    node

The harness may have threads, and a process with threads cannot enter namespaces. So it starts a
single-threaded *server*, which forks a *keeper* for each node. The keeper stays outside, and
kills the node's *init* as soon as the harness lets go of it, by choice or by dying. The kernel
then ends every process in the node and drops every mount.
"""
