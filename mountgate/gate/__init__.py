"""From options to a verdict: the pytest plugin, baselines and reports."""
