"""Deep Q-learning (DQN)."""
