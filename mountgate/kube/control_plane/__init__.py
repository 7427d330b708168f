"""A real API server without a kubelet, which many nodes use one after another.

server    start it in a sandbox of its own, and lend it to a node
relay     carry a node's connections to it
store     its etcd: take a snapshot, and go back to one
objects   create and delete objects of any kind
"""
