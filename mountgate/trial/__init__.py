"""One trial of any profile: its node, the search for harm, tables of hazards, and shrinking."""
