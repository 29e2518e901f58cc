"""Running sums along time."""

import numpy as np

from paceline.kernels.scan import running_sums


def test_running_sums_restart_with_each_episode_and_carry_over():
    carry = np.array([4.0])
    ends = np.array([[False], [True], [False]])
    assert running_sums(np.ones((3, 1)), ends, 0.5, carry).tolist() == [[5], [3.5], [1]]
    assert carry.tolist() == [0.5]
