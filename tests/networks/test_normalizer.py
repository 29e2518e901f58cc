"""The running mean and variance that normalise observations and rewards."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.networks.normalizer import Moments


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6), st.integers(0, 999))
def test_moments_are_those_of_all_rows_however_they_arrive(sizes, seed):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(1e4, 3, (size, 2)).astype(np.float32) for size in [2, *sizes]]
    moments = Moments.empty(2)
    for part in parts:
        moments = moments.including(part)
    rows = np.concatenate(parts).astype(np.float64)
    assert moments.mean == pytest.approx(rows.mean(axis=0), rel=1e-12)
    assert moments.variance == pytest.approx(rows.var(axis=0), rel=1e-8)
    assert moments.count == len(rows)
