"""Volumes that a file server or a FUSE daemon serves, and what a plugin does when that fails.

server    --csi-file-server
outage    make the server or the daemon fail, and bring it back
pending   a call that is left to wait
hazards   what can go wrong
life      one volume with such hazards, from its first pod to its last
table     the `shares` fixture
"""
