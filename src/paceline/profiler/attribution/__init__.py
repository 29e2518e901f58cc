"""Attribute the measured time of a thread to phases, and the time of each phase to stacks."""
