"""Disks as data: what is on one, how it appears, and what befalls it.

hazards  the dimensions, and what each hazard means
life     one volume's life under some hazards, from attaching its disk to detaching it
table    the `disks` fixture, which repeats that life for each moment at which a hazard can strike
search   more hazards at once than the table's pairs
"""
