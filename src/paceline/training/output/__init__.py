"""Where a run's results go: its folder, TensorBoard and W&B."""
