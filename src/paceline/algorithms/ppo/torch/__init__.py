"""PPO's update in PyTorch, for images, LSTMs, custom modules and GPUs."""
