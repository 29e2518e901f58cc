"""Time the calls of environments and learners, by replacing their methods with hooks."""
