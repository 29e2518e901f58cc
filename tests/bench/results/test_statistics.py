"""The aggregates and their confidence intervals, against the library rliable."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from paceline.bench.results import statistics

RLIABLE_NAMES = {
    statistics.iqm: "aggregate_iqm",
    statistics.median: "aggregate_median",
    statistics.mean: "aggregate_mean",
}
SCORES = st.integers(-3, 3).map(float) | st.floats(-1e3, 1e3)  # The integers make ties likely.


@pytest.fixture(scope="module")
def rliable():
    """It takes seconds to import, which a run without these tests should not pay."""
    import rliable.library
    import rliable.metrics

    return rliable


@pytest.mark.slow
@pytest.mark.extras
@given(hnp.arrays(float, hnp.array_shapes(min_dims=2, max_dims=2, max_side=7), elements=SCORES))
def test_the_aggregates_match_rliable(rliable, runs_by_envs):
    for statistic, name in RLIABLE_NAMES.items():
        expected = getattr(rliable.metrics, name)(runs_by_envs)
        assert statistic(list(runs_by_envs.T)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.extras
@given(st.data(), st.integers(1, 4))
def test_the_probability_of_improvement_matches_rliable(rliable, data, envs):
    shapes = st.tuples(st.integers(1, 5), st.just(envs))
    x = data.draw(hnp.arrays(float, shapes, elements=SCORES))
    y = data.draw(hnp.arrays(float, shapes, elements=SCORES))
    expected = rliable.metrics.probability_of_improvement(x, y)
    assert statistics.probability_of_improvement(list(x.T), list(y.T)) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.extras
def test_intervals_match_rliable_and_are_seeded(rliable):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 8, 3)) + np.array([0, 5, 10])

    def all_aggregates(scores):
        return np.array([getattr(rliable.metrics, name)(scores) for name in RLIABLE_NAMES.values()])

    np.random.seed(0)  # noqa: NPY002  (rliable draws from the global generator.)
    _, expected = rliable.library.get_interval_estimates({"x": x}, all_aggregates, reps=2000)
    estimates = [statistics.estimate(statistic, list(x.T)) for statistic in RLIABLE_NAMES]
    intervals = [(estimate.low, estimate.high) for estimate in estimates]
    np.testing.assert_allclose(intervals, expected["x"].T, atol=0.06)
    assert estimates[0] == statistics.estimate(statistics.iqm, list(x.T))

    _, expected = rliable.library.get_interval_estimates(
        {"x,y": (x, y)}, rliable.metrics.probability_of_improvement, reps=400
    )
    _, *interval = statistics.estimate(statistics.probability_of_improvement, list(x.T), list(y.T))
    np.testing.assert_allclose(interval, expected["x,y"].ravel(), atol=0.03)


def test_an_environment_with_fewer_runs_weighs_the_same_and_a_single_run_has_no_interval():
    few = np.array([1.0, 2.0])
    many = np.arange(10.0, 16.0)
    assert statistics.iqm([few, many]) == pytest.approx((2 * 2 + 2 / 3 * (10 + 11 + 12)) / 4)
    assert statistics.estimate(statistics.mean, [few[:1], many]) == (6.75, None, None)
