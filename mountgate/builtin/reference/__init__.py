"""A node that passes every scenario, in five replaceable parts.

    projector   objects -> payload
    writer      payload -> directory
    mounter     volumes -> container
    lifecycle   pods, restarts, orphans
    teardown    a dead node's root -> nothing

Beside them stands `csi`, a CSI node plugin.

Every method is a step that a flaw may replace.
"""
