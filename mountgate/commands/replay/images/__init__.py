"""The container images of --images. Nothing in one is run, and nothing is fetched."""
