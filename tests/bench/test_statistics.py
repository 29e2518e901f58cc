"""The aggregates and their intervals, against rliable."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from rliable import library, metrics

from paceline.bench import statistics

TWINS = {
    statistics.iqm: metrics.aggregate_iqm,
    statistics.median: metrics.aggregate_median,
    statistics.mean: metrics.aggregate_mean,
}
SCORES = st.integers(-3, 3).map(float) | st.floats(-1e3, 1e3)


@given(hnp.arrays(float, hnp.array_shapes(min_dims=2, max_dims=2, max_side=7), elements=SCORES))
def test_aggregates(runs_by_envs):
    for ours, theirs in TWINS.items():
        assert ours(list(runs_by_envs.T)) == pytest.approx(theirs(runs_by_envs), abs=1e-9)


@given(st.data(), st.integers(1, 4))
def test_the_probability_of_improvement(data, envs):
    shapes = st.tuples(st.integers(1, 5), st.just(envs))
    x, y = (data.draw(hnp.arrays(float, shapes, elements=SCORES)) for _ in "xy")
    expected = metrics.probability_of_improvement(x, y)
    assert statistics.improvement(list(x.T), list(y.T)) == pytest.approx(expected)


def test_intervals_match_and_are_seeded():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 8, 3)) + np.array([0, 5, 10])
    together = lambda scores: np.array([each(scores) for each in TWINS.values()])  # noqa: E731
    np.random.seed(0)  # noqa: NPY002  (rliable draws from it.)
    _, theirs = library.get_interval_estimates({"x": x}, together, reps=2000)
    _, chances = library.get_interval_estimates(
        {"x,y": (x, y)}, metrics.probability_of_improvement, reps=400
    )
    ours = [statistics.estimate(each, list(x.T)) for each in TWINS]
    np.testing.assert_allclose([each[1:] for each in ours], theirs["x"].T, atol=0.06)
    found = statistics.estimate(statistics.improvement, list(x.T), list(y.T))
    np.testing.assert_allclose(found[1:], chances["x,y"].ravel(), atol=0.03)
    assert ours[0] == statistics.estimate(statistics.iqm, list(x.T))


def test_an_environment_with_fewer_runs_weighs_the_same_and_a_single_run_has_no_interval():
    few, many = np.array([1.0, 2.0]), np.arange(10.0, 16.0)
    assert statistics.iqm([few, many]) == pytest.approx((2 * 2 + 2 / 3 * (10 + 11 + 12)) / 4)
    assert statistics.estimate(statistics.mean, [few[:1], many]) == (6.75, None, None)
