"""Orphans are the directories of dead pods on a live node. They have a dead node's hazards."""
