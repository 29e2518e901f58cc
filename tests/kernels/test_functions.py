"""The compiled `exp`, `log` and activations against NumPy's, in float64."""

import math

import numba
import numpy as np
import pytest

from paceline.kernels import functions
from paceline.kernels.simd import PANEL, at, rows_at

EXP = -1
LOG = -2
TANH_AND_SLOPE = -3
CODES = {**functions.ACTIVATIONS, "exp": EXP, "log": LOG, "tanh_and_slope": TANH_AND_SLOPE}


@numba.njit
def apply_in_place(code, values, slopes):
    rows = rows_at(at(values, 0), 0)
    n_rows = len(values) // PANEL
    if code == EXP:
        for row in range(n_rows):
            rows[row] = functions.exp(rows[row])
    elif code == LOG:
        for row in range(n_rows):
            rows[row] = functions.log(rows[row])
    elif code == TANH_AND_SLOPE:
        for row in range(n_rows):
            rows[row], rows_at(at(slopes, 0), 0)[row] = functions.tanh_and_slope(rows[row])
    else:
        functions.activate(code, rows, rows_at(at(slopes, 0), 0), n_rows)


def apply(name, x):
    """Return the function's values at `x`, and for an activation its derivatives too."""
    values = x.copy()
    slopes = np.empty_like(x)
    apply_in_place(CODES[name], values, slopes)
    return values, slopes


X = np.linspace(-40, 40, PANEL * 20_000, dtype=np.float32)
X64 = X.astype(np.float64)


def test_tanh():
    values, slopes = apply("tanh", X)
    np.testing.assert_allclose(values, np.tanh(X64), rtol=5e-7)
    np.testing.assert_allclose(slopes, 1 - np.tanh(X64) ** 2, atol=1e-6)


def test_tanh_and_slope_keeps_a_tiny_slope_accurate():
    values, slopes = apply("tanh_and_slope", X)
    np.testing.assert_allclose(values, np.tanh(X64), atol=3e-7)
    np.testing.assert_allclose(slopes, np.cosh(X64) ** -2, rtol=1e-5, atol=1e-25)
    assert np.abs(values).max() <= 1
    values, slopes = apply("tanh_and_slope", np.resize(np.float32([-np.inf, 0, 3e38, 0]), PANEL))
    assert (values[:3].tolist(), slopes[:3].tolist()) == ([-1, 0, 1], [0, 1, 0])


def test_elu():
    values, slopes = apply("elu", X)
    negative = np.minimum(X64, 0)
    np.testing.assert_allclose(values, np.where(X > 0, X64, np.expm1(negative)), atol=3e-7)
    np.testing.assert_allclose(slopes, np.exp(negative), atol=3e-7)


def test_gelu():
    cdf = 0.5 * np.vectorize(math.erfc)(-X64 / math.sqrt(2))
    density = np.exp(-0.5 * X64**2) / math.sqrt(2 * math.pi)
    values, slopes = apply("gelu", X)
    np.testing.assert_allclose(values, X64 * cdf, atol=1e-6, rtol=3e-7)
    np.testing.assert_allclose(slopes, cdf + X64 * density, atol=1e-6)


def test_silu():
    sigmoid = 1 / (1 + np.exp(-X64))
    values, slopes = apply("silu", X)
    np.testing.assert_allclose(values, X64 * sigmoid, atol=4e-6, rtol=3e-7)
    np.testing.assert_allclose(slopes, sigmoid * (1 + X64 * (1 - sigmoid)), atol=1e-5)


def test_exp_and_log():
    np.testing.assert_allclose(apply("exp", X)[0], np.exp(X64), rtol=3e-6)
    positive = np.exp(X)
    np.testing.assert_allclose(
        apply("log", positive)[0], np.log(positive.astype(float)), rtol=3e-7, atol=1e-7
    )
    assert not apply("exp", np.full(PANEL, -1e30, np.float32))[0].any()


@pytest.mark.parametrize("name", ["tanh", "relu", "silu", "elu", "gelu", "exp", "tanh_and_slope"])
def test_nan_is_not_hidden(name):
    assert np.isnan(apply(name, np.full(PANEL, np.nan, np.float32))[0]).all()
