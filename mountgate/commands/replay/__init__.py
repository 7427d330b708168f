"""Mount the volumes of a user's own manifests, to see what will break."""
