"""A throw-away node: make it, plant in it, hold a program at its system calls, and look at it.

Nothing here knows Kubernetes' objects, or what is being judged.
"""
