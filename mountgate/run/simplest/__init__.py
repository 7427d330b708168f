"""Say why a program has failed the simplest case, which is seldom a bug about mounts."""
