"""Curves that are read from a metrics file as it grows, and thinned for drawing."""

from pathlib import Path

import numpy as np
import pytest
from toys import quick, train

from paceline import PPO
from paceline.runs import metrics
from paceline.runs.curves import (
    MAX_CURVES,
    SECONDS,
    STEPS,
    Curves,
    extremes,
    mean_rates,
    means,
    within,
)

PATH = Path("metrics.jsonl")


def append(steps, scale=1):
    """Append rows in which `a` collapses at step 50. Neither `b` nor `c` is a number."""
    for step in steps:
        row = {"steps": step, "a": -5 if step == 50 else step * scale, "b": None, "c": "x"}
        if step % 40 == 3:
            row["rare"] = step
        metrics.append_row(PATH, row)


def values(points):
    return points[:, 2].tolist()


def test_a_missing_file_has_no_curves_and_no_last_row():
    assert Curves(PATH).read() == {}
    assert metrics.last_row(PATH) == {}


def test_curves_are_the_same_however_the_rows_arrive():
    curves = Curves(PATH)
    for start in range(0, 99, 3):
        curves.read()
        append(range(start, start + 3))
    found = curves.read()
    np.testing.assert_equal(found, Curves(PATH).read())
    assert list(found) == ["a", "rare"]
    assert values(extremes(found["a"], 10)) == [0, 31, -5, 63, 64, 95, 96, 98]
    assert values(found["rare"]) == [3, 43, 83]


def test_curves_follow_a_rewind_and_ignore_a_partly_written_row():
    curves = Curves(PATH)
    append(range(99))
    curves.read()
    metrics.rewind(PATH, 89)
    append(range(90, 120), scale=-1)
    with PATH.open("a") as file:
        file.write('{"steps": 120, "a"')
    assert values(curves.read()["a"])[89:] == [89, *range(-90, -120, -1)]
    assert metrics.last_row(PATH)["a"] == -119


def test_seconds_leave_out_each_set_up_and_the_rate_is_each_iterations_own():
    for steps, seconds, setup_s in ((100, 1, 12), (200, 3, 12), (300, 7, 15)):
        row = {"steps": steps, "wall_s": setup_s + seconds, "steps_per_s": steps / seconds}
        metrics.append_row(PATH, row)
    rates = Curves(PATH).read()["steps_per_s"]
    np.testing.assert_allclose(rates[:, SECONDS], [1, 3, 7])
    np.testing.assert_allclose(values(rates), [100, 50, 25])
    np.testing.assert_allclose(values(mean_rates(rates, 1)), [300 / 7])


def test_the_seconds_of_a_run_that_goes_on_from_a_loaded_policy_are_its_own():
    first = quick()
    train(first, 3200)
    first.save("policy.safetensors")
    result = PPO.load("policy.safetensors", "CartPole-v1").learn(64, out="run", progress=False)
    seconds = Curves(Path("run", PATH)).read()["steps_per_s"][:, SECONDS]
    assert 0 < seconds[0] < seconds[1] <= result.profile.working_s


def test_metrics_past_the_limit_are_known_to_be_left_out():
    many = {f"m{n}": n for n in range(MAX_CURVES + 1)}
    metrics.append_row(PATH, {"steps": 1, **many, "eval_mean_return": 0})
    curves = Curves(PATH)
    assert (len(curves.read()), curves.has_more_curves) == (MAX_CURVES + 1, True)
    assert "eval_mean_return" in curves.read()


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_the_extremes_and_the_mean_of_any_range(seed):
    rng = np.random.default_rng(seed)
    steps = np.arange(1.0, rng.integers(2, 5000))
    whole = np.column_stack([steps, steps / 7, rng.standard_cauchy(len(steps))])
    low, high = np.sort(rng.uniform(0, len(steps), 2))
    points = within(whole, STEPS, low, high)
    assert set(points[:, 0]) == {each for each in steps if low - 1 < each < high + 1}
    limit = rng.integers(2, 100)
    kept = extremes(points, limit)
    assert len(kept) <= limit + 2
    np.testing.assert_equal([kept.min(0), kept.max(0)], [points.min(0), points.max(0)])
    averaged = means(points, limit)
    assert len(averaged) <= limit
    size = 2 * (averaged[0, 0] - points[0, 0]) + 1
    stretches = np.split(points, np.arange(round(size), len(points), round(size)))
    np.testing.assert_allclose(averaged, [each.mean(0) for each in stretches], atol=1e-9)
