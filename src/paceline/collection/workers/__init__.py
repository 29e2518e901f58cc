"""Collect rollouts in worker processes, which exchange data with the learner once per rollout."""
