"""Results, levels, baselines, and every form of report."""
