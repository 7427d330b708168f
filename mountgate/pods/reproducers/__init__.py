"""Write a script of manifests and kubectl that shows how a real kubelet has failed.

The `journal` of a node has its `steps`. `diagnosis` finds which of the `checks` has failed,
`trimming` leaves out what that does not need, `printing` makes the script, and `writing` tries it.
"""
