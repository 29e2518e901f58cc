"""What every algorithm shares: the agent, the run, checkpoints, evaluation and logging."""
