"""The options that name a subject of several profiles. Each profile has those of its own."""
