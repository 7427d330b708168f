"""A node that passes every scenario, in six replaceable parts.

    projector   objects -> payload
    backing     volume -> an empty directory, a tmpfs or a path of the node's
    writer      payload -> directory
    mounter     volumes -> container
    lifecycle   pods, restarts, orphans
    teardown    a dead node's root -> nothing

Beside them stands `csi`, a CSI node plugin.

Every method is a step that a flaw may replace.
"""
