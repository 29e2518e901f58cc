"""Step a batch of environments, and store what they return as transitions."""
