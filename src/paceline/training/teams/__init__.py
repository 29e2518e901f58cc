"""The policies of a multi-agent run: forming the groups, and counting their episodes."""
