"""A toy fifth profile: a command that empties a cache. A test copies it into the package."""
