import numba
import numpy as np
import pytest

from paceline.ppo.fused import functions
from paceline.ppo.fused.simd import PANEL, at, rows_at


@numba.njit
def _apply(code, values, slopes):
    rows = rows_at(at(values, 0), 0)
    if code >= 0:
        functions.activate(code, rows, rows_at(at(slopes, 0), 0), len(values) // PANEL)
    else:
        for row in range(len(values) // PANEL):
            rows[row] = functions.exp(rows[row]) if code == -1 else functions.log(rows[row])


def apply(name, x):
    values, slopes = x.copy(), np.empty_like(x)
    _apply({**functions.ACTIVATIONS, "exp": -1, "log": -2}[name], values, slopes)
    return values, slopes


X = np.linspace(-40, 40, PANEL * 20_000, dtype=np.float32)
EXACT = X.astype(np.float64)


def test_tanh():
    values, slopes = apply("tanh", X)
    np.testing.assert_allclose(values, np.tanh(EXACT), rtol=5e-7)
    np.testing.assert_allclose(slopes, 1 - np.tanh(EXACT) ** 2, atol=1e-6)


def test_silu():
    sigmoid = 1 / (1 + np.exp(-EXACT))
    values, slopes = apply("silu", X)
    np.testing.assert_allclose(values, EXACT * sigmoid, atol=4e-6, rtol=3e-7)
    np.testing.assert_allclose(slopes, sigmoid * (1 + EXACT * (1 - sigmoid)), atol=1e-5)


def test_exp_and_log():
    np.testing.assert_allclose(apply("exp", X)[0], np.exp(EXACT), rtol=3e-6)
    positive = np.exp(X)
    np.testing.assert_allclose(
        apply("log", positive)[0], np.log(positive.astype(float)), rtol=3e-7, atol=1e-7
    )
    assert not apply("exp", np.full(PANEL, -1e30, np.float32))[0].any()


@pytest.mark.parametrize("name", ["tanh", "relu", "silu", "exp"])
def test_nan_is_not_hidden(name):
    assert np.isnan(apply(name, np.full(PANEL, np.nan, np.float32))[0]).all()
