"""Disks as data: what is on one, how it appears, and what befalls it.

hazards  the dimensions, and what each hazard means
life     one volume's life under some hazards, from attaching its disk to detaching it
rules    what a pod must have after an OK
lives    that life again, for each moment at which a hazard can strike
table    the `disks` fixture
search   more hazards at once than the table's pairs
"""
