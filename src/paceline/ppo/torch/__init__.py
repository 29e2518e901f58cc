"""The torch learner and actor: images, memory, custom modules and GPUs."""
