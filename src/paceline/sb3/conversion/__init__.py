"""Carry a policy from an SB3 model to an agent of paceline's, or back."""
