"""One run, without pytest: what the user has asked for, who is judged, and the results so far."""
