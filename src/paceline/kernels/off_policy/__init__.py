"""Compiled arithmetic for learning from a replay buffer. A PPO run compiles none of it."""
