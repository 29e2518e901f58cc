"""Training with PPO. `loop` has the algorithm, and `agent` its public face."""
