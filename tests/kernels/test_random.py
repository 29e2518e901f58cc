"""The random numbers that are a function of a key and a counter."""

import math

import numba
import numpy as np
import pytest

from paceline.kernels.random import fill_normal, normal, random_integer, uniform
from paceline.kernels.simd import PANEL, at

pytestmark = pytest.mark.slow

COUNT = 64_000
MAX_DISTANCE = 1.95 / math.sqrt(COUNT)
"""Kolmogorov's test fails a true distribution by this much once in 1,000 times."""
STREAMS = pytest.mark.parametrize(("key", "first"), [(0, 0), (1, 3 << 40), (2**63 - 1, 7)])


@numba.njit
def fill(key, first, integers, uniforms, normals, vectorized):
    for i in range(len(integers)):
        integers[i] = random_integer(key, first + i)
        uniforms[i] = uniform(key, first + i)
        normals[i] = normal(key, first + i)
        if i % PANEL == 0:
            fill_normal(at(vectorized, i), key, first + i)


def draw(key, first=0):
    arrays = [np.zeros(COUNT, kind) for kind in (np.int64, np.float32, np.float64, np.float32)]
    fill(key, first, *arrays)
    return dict(zip(("integers", "uniform", "normal", "fill_normal"), arrays, strict=True))


def distance_from_uniform(values):
    return np.abs(np.sort(values) - (np.arange(COUNT) + 0.5) / COUNT).max()


def test_integers_are_the_top_63_bits_of_splitmix64():
    first_outputs = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert draw(0)["integers"][:3].tolist() == [each >> 1 for each in first_outputs]


@STREAMS
def test_uniform_numbers_fill_the_open_interval_evenly(key, first):
    values = draw(key, first)["uniform"]
    assert 0 < values.min() < values.max() < 1
    assert distance_from_uniform(values) < MAX_DISTANCE


@STREAMS
def test_normal_numbers_are_standard_normal(key, first):
    values = draw(key, first)["normal"]
    quantiles = [0.5 + 0.5 * math.erf(each / math.sqrt(2)) for each in values]
    assert distance_from_uniform(quantiles) < MAX_DISTANCE
    assert (np.abs(values) > 3).mean() == pytest.approx(0.0027, rel=0.3)


@STREAMS
def test_fill_normal_gives_the_numbers_of_normal(key, first):
    drawn = draw(key, first)
    np.testing.assert_allclose(drawn["fill_normal"], drawn["normal"], atol=3e-6)


def test_neighbouring_counters_and_keys_are_uncorrelated():
    streams = [draw(key, first)["normal"] for key, first in [(5, 0), (5, 1), (6, 0), (5, 1 << 40)]]
    assert np.abs(np.corrcoef(streams) - np.eye(4)).max() < 4 / math.sqrt(COUNT)
