"""Throw-away nodes: namespaces, a root that forgets, and the processes inside.

    harness ── server ── init (PID 1) ── drivers, commands, containers
               one per   one per node; does the harness's calls inside it
               worker

The harness may have threads, and a process with threads cannot enter namespaces. So it starts a
single-threaded *server*, which forks an *init* for each node. The server stays outside, and kills
the init when the harness asks, or dies. The kernel then ends every process in the node and drops
every mount. The nodes' PID namespaces lie inside the server's own, so none outlives the server.
"""
