"""`mountgate shell`: run a scenario, and let the user into its node."""
