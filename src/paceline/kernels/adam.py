"""Adam and gradient clipping, on a stretch of a `ParameterStore`'s array."""

import math
from typing import Any

import numpy as np
from numpy import float32

from paceline.kernels.jit import helper
from paceline.kernels.parameters import FIRST_MOMENT, GRADIENT, SECOND_MOMENT
from paceline.kernels.simd import PANEL, at, filled, rows_at, total

_BETA_1 = 0.9
_BETA_2 = 0.999
_ZERO = float32(0)  # A plain literal would widen the loop to float64.
# The moments of a dead unit decay towards denormal numbers, on which some CPUs spend 100 cycles.
# A moment smaller than this is therefore set to 0.
_NEGLIGIBLE = float32(1e-30)


@helper
def squared_gradient_norm(store: Any, start: int, stop: int) -> float:
    """The sum of the squares of the gradient. `start` and `stop` are multiples of `PANEL`."""
    squares = filled(0.0)
    rows = rows_at(at(store, GRADIENT * store.shape[1]), 0)
    for row in range(start // PANEL, stop // PANEL):
        squares += rows[row] * rows[row]
    return float(total(squares))


@helper
def clipping_factor(norm: float, max_norm: float) -> float:
    """The factor that clips a gradient's norm to `max_norm`, as `clip_grad_norm_` in PyTorch."""
    return min(1.0, max_norm / (norm + 1e-6))


@helper
def step(
    store: Any,
    start: int,
    stop: int,
    steps: float,
    learning_rate: float,
    epsilon: float,
    gradient_scale: float,
) -> None:
    """Take Adam's step number t = `steps`, from 1, and clear the gradient for the next minibatch.

    With the gradient g, multiplied by `gradient_scale`:

        m ← β₁ m + (1 - β₁) g
        v ← β₂ v + (1 - β₂) g²
        θ ← θ - learning_rate * (m / (1 - β₁ᵗ)) / (sqrt(v / (1 - β₂ᵗ)) + ε)

    See Kingma and Ba (2015), "Adam: a method for stochastic optimization".
    """
    size = store.shape[1]
    parameters = at(store, start)
    gradient = at(store, GRADIENT * size + start)
    first_moments = at(store, FIRST_MOMENT * size + start)
    second_moments = at(store, SECOND_MOMENT * size + start)
    scale = float32(gradient_scale)
    step_size = float32(learning_rate / (1 - _BETA_1**steps))
    bias_correction = float32(1 / math.sqrt(1 - _BETA_2**steps))
    for i in range(stop - start):
        g = gradient[i] * scale
        m = float32(_BETA_1) * first_moments[i] + float32(1 - _BETA_1) * g
        v = float32(_BETA_2) * second_moments[i] + float32(1 - _BETA_2) * g * g
        first_moments[i] = _ZERO if abs(m) < _NEGLIGIBLE else m
        second_moments[i] = _ZERO if v < _NEGLIGIBLE else v
        parameters[i] -= step_size * m / (np.sqrt(v) * bias_correction + float32(epsilon))
        gradient[i] = _ZERO
