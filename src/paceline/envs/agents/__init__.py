"""Environments with many agents: their interface, PettingZoo's two APIs, and batches of them."""
