"""Networks in PyTorch, for images, LSTMs, custom modules and GPUs."""
