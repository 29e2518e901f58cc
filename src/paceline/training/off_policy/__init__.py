"""What the algorithms with a replay buffer share: their loop, and the base of their learners."""
