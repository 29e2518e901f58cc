"""Collect in worker processes, which meet the learner once a rollout."""
