"""A node whose agent is running, with its pods and containers. Three profiles build on it."""
