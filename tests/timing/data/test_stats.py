import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.timing.data.stats import Series, Stats
from paceline.timing.recording.laps import add_durations

DURATIONS = st.lists(st.floats(1e-8, 1e4), min_size=1, max_size=200)


@given(DURATIONS, st.sampled_from([1, 50, 90, 99]))
def test_percentiles_are_within_half_a_bin_however_durations_are_added(values, percent):
    one_by_one, as_lists, with_numpy = Stats(), Stats(), Stats()
    for value in values:
        one_by_one.add(value)
    for part in (values[:7], values[7:]):
        as_lists.extend(part)
        add_durations(with_numpy, part)
    exact = np.percentile(values, percent, method="inverted_cdf")
    for stats in (one_by_one, as_lists, with_numpy):
        assert stats.percentile(percent) == pytest.approx(exact, rel=0.023)
        assert stats.total_s == pytest.approx(sum(values))
        assert stats.count == len(values)
        assert stats.max_s == max(values)


@given(st.lists(st.integers(0, 900), max_size=8))
def test_a_series_holds_the_means_of_equal_groups(sizes):
    series = Series()
    values = np.arange(sum(sizes), dtype=float)
    for part in np.split(values, np.cumsum(sizes, dtype=int)):
        series.extend(part.tolist())
    n_grouped = len(values) // series.stride * series.stride
    assert series.means_s == pytest.approx(values[:n_grouped].reshape(-1, series.stride).mean(1))
    assert len(series.means_s) < 512
