"""Generalised advantage estimation. `test_against_sb3.py` also compares it with SB3's."""

import numpy as np

from paceline.algorithms.ppo.gae import advantages


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def test_advantages_add_up_later_td_errors():
    ends = column(False, False, False, dtype=bool)
    estimates = advantages(column(1, 2, 3), column(4, 2, 1), column(2, 1, 6), ends, 0.5, 0.5)
    # The TD errors are -2, 0.5 and 5. Each step adds γ λ = 1/4 of the next step's advantage.
    assert estimates[:, 0].tolist() == [-2 + 1.75 / 4, 0.5 + 5 / 4, 5]


def test_the_sum_stops_at_the_end_of_an_episode():
    ends = column(False, True, False, dtype=bool)
    estimates = advantages(column(1, 2, 3), column(4, 2, 1), column(2, 0, 6), ends, 0.5, 0.5)
    # The TD errors are -2, 0 and 5. The last belongs to another episode.
    assert estimates[:, 0].tolist() == [-2, 0, 5]
