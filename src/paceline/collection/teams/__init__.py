"""Collect from multi-agent environments, with a policy for each group of agents."""
