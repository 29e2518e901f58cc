import random

import pytest

from paceline.profiler.racing.ratios import ratio_interval, students_t_95


def test_students_t_agrees_with_the_tables():
    table = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 9: 2.262, 30: 2.042}
    assert {degrees: round(students_t_95(degrees), 3) for degrees in table} == table


@pytest.mark.parametrize("rounds", [2, 5, 7, 10, 30])
def test_the_interval_holds_the_true_ratio_95_times_in_100_even_with_outliers(rounds):
    rng = random.Random(0)
    outlier_factors = [1] * 19 + [3]

    def times(scale):
        return [
            scale * rng.lognormvariate(0, 0.2) * rng.choice(outlier_factors) for _ in range(rounds)
        ]

    intervals = [ratio_interval(times(1), times(1.3)) for _ in range(600)]
    assert 0.94 <= sum(low <= 1.3 <= high for _, low, high in intervals) / 600 <= 0.99


def test_a_cold_start_does_not_hide_a_difference_of_15_percent():
    rng = random.Random(0)
    a = [rng.gauss(1, 0.03) for _ in range(10)]
    b = [rng.gauss(1.15, 0.03) for _ in range(10)]
    a[0] = 5
    ratio, low, _ = ratio_interval(a, b)
    assert low > 1
    assert ratio == pytest.approx(1.15, abs=0.04)
