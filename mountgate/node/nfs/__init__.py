"""Real NFS, version 3: the kernel's client and the kernel's server, both inside one node.

It is used only in a guest of `matrix`, since a hung NFS mount can outlast its node.

kernel_server   start the server, and export a directory
rpc             the little of Sun RPC that is needed
link            one mount's connection to the server, which can hang, go stale or fail
"""
