"""Play episodes with a frozen policy: on request, during training, or for a video."""
