"""Print a CSI node's journal as a shell script that makes its calls with grpcurl.

`history` reads the journal and finds the sign of the failure in it. `selection` drops what that
does not need, `printer` prints the rest, and `trying` runs the script in a fresh node.
"""
