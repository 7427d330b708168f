"""System calls, mountinfo, inotify and feature probes. Imports nothing else of ours."""
