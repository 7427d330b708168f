"""What a node or a container sees. The functions here run inside the node."""
