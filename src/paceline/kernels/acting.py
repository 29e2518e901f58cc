"""Acting in one compiled call a step: normalise, run the actor's MLP, sample and clip.

Each environment is computed on its own, so its bits do not depend on how many others there are.
Here the vector lanes therefore hold a layer's units, and not samples as they do in `mlp`.

Both kernels act for step `row` of T steps in N environments. They read `masks`, and write the rest:

    masks        [T + 1, N, logits]  which options are legal
    actions      [T, N, K + D]       arrives holding noise: uniform for each of the K categorical
                                     distributions, and standard normal for each of the D dimensions
    log_probs    [T, N]
    env_actions  [N, K + D]          the actions, with the dimensions clipped to `bounds` [2, D]

They return 0, or 1 + the index of the first environment that has no finite, legal action.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from paceline.kernels.buffers import Floats, aligned_zeros, round_up
from paceline.kernels.functions import ACTIVATIONS, HALF_LOG_TWO_PI, activate
from paceline.kernels.jit import helper, kernel
from paceline.kernels.simd import PANEL, Pointer, at, non_literal, rows_at
from paceline.kernels.tiles import add_each, product_tile

Array = Any

# `layout` is an int64 vector. It holds these three numbers, then from index _WIDTHS each layer's
# padded width, and then the size of each categorical distribution.
_N_LAYERS, _ACTIVATION, _WIDEST, _WIDTHS = range(4)
STRIP = 2 * PANEL
"""The number of a layer's units that are computed at a time."""
_strip_product = product_tile(1, STRIP, add_each)


def pack_actor(
    scaling: tuple[Floats, Floats, float],
    layers: Sequence[tuple[Floats, Floats]],
    activation: str,
    categorical_sizes: Sequence[int],
    log_std: Floats,
) -> tuple[NDArray[np.int64], Floats]:
    """Return the `layout` and `packed` arguments of `act`, from each layer's weight and bias.

    `scaling` is the normaliser's shift, scale and limit. `packed` starts with the kernel's work
    space, and then holds all that it reads, in the order of reading. A layer is its bias, and then
    its weights as [strip, input, STRIP]. All padding is zero, and so are the weights of any inputs
    beyond the first layer's own, which are for the critic.
    """
    shift, scale, limit = scaling
    widths = [round_up(len(bias), STRIP) for _, bias in layers]
    widest = max(round_up(len(shift), STRIP), *widths)
    work_space = np.zeros(3 * widest)
    parts = [work_space, _padded(shift, widest), _padded(scale, widest), np.full(STRIP, limit)]
    n_in = len(shift)
    for (weight, bias), n_out in zip(layers, widths, strict=True):
        strips = _padded(weight, n_out, n_in).reshape(-1, STRIP, n_in)
        parts += [_padded(bias, n_out), strips.transpose(0, 2, 1).ravel()]
        n_in = n_out
    parts.append(log_std)
    layout = [len(layers), ACTIVATIONS[activation], widest, *widths, *categorical_sizes]
    packed = np.concatenate(parts, out=aligned_zeros(sum(map(len, parts))))
    return np.array(layout, np.int64), packed


def _padded(array: Floats, *shape: int) -> Any:
    padded = np.zeros(shape, np.float32)
    padded[tuple(map(slice, array.shape))] = array
    return padded


@helper
def _sample_categorical(
    logits: Pointer, odds: Pointer, mask: Array, first: int, size: int, uniform: float32
) -> tuple[int, float]:
    """Sample from the softmax of `size` logits, by inverting its cumulative distribution.

    Returns the option and its log-probability. The option is -1 if none can be taken. `odds` is
    work space.
    """
    largest = -math.inf
    for option in range(first, first + size):
        if mask[option] and logits[option] > largest:
            largest = logits[option]
    total = 0.0
    for option in range(first, first + size):
        odds[option] = math.exp(float32(logits[option] - largest)) if mask[option] else 0.0
        total += odds[option]
    choice = -1
    remaining = uniform * total
    for option in range(first, first + size):
        if odds[option] > 0:
            choice = option
            remaining -= odds[option]
            if remaining < 0:
                break
    if choice < 0 or not math.isfinite(total):
        return -1, 0.0
    return choice - first, logits[choice] - largest - math.log(float32(total))


@helper
def _sample_action(
    outputs: Pointer,
    work: Pointer,
    log_std: Pointer,
    categorical_sizes: Array,
    bounds: Array,
    mask: Array,
    action: Array,
    env_action: Array,
) -> float:
    """Turn the noise in `action` into one environment's action, and return its log-probability.

    A dimension with the noise z is μ + σ z, whose log-density is -z²/2 - log σ - log(2π)/2. The
    result is NaN if there is no finite, legal action.
    """
    log_prob = 0.0
    first = non_literal(0)
    for index in range(len(categorical_sizes)):
        size = categorical_sizes[index]
        choice, log_p = _sample_categorical(outputs, work, mask, first, size, action[index])
        if choice < 0:
            return math.nan
        action[index] = env_action[index] = choice
        log_prob += log_p
        first += size
    for dimension in range(bounds.shape[1]):
        column = len(categorical_sizes) + dimension
        noise = action[column]
        value = outputs[first + dimension] + math.exp(log_std[dimension]) * noise
        if not np.isfinite(value):
            return math.nan
        action[column] = value
        env_action[column] = min(max(value, bounds[0, dimension]), bounds[1, dimension])
        log_prob -= 0.5 * noise * noise + log_std[dimension] + HALF_LOG_TWO_PI
    return log_prob


@kernel(
    "i8(i8[::1], f4[::1], f8[:, ::1], b1[:, :, ::1], f4[:, :, ::1], f4[:, ::1], f8[:, ::1],"
    " f4[::1], f4[:, ::1], i8)"
)
def sample(
    categorical_sizes: Array,
    log_std: Array,
    bounds: Array,
    masks: Array,
    actions: Array,
    log_probs: Array,
    env_actions: Array,
    work: Array,
    outputs: Array,
    row: int,
) -> int:
    """Sample and clip, for a network whose [N, outputs] were computed elsewhere."""
    for env in range(len(outputs)):
        log_prob = _sample_action(
            at(outputs, env * outputs.shape[1]),
            at(work, 0),
            at(log_std, 0),
            categorical_sizes,
            bounds,
            masks[row, env],
            actions[row, env],
            env_actions[env],
        )
        if math.isnan(log_prob):
            return env + 1
        log_probs[row, env] = log_prob
    return 0


@kernel(
    "i8(i8[::1], f4[::1], f8[:, ::1], f4[:, :, ::1], b1[:, :, ::1], f4[:, :, ::1], f4[:, ::1],"
    " f8[:, ::1], i8)"
)
def act(
    layout: Array,
    packed: Array,
    bounds: Array,
    observations: Array,
    masks: Array,
    actions: Array,
    log_probs: Array,
    env_actions: Array,
    row: int,
) -> int:
    """Normalise `observations[row]`, run the MLP that `pack_actor` laid out, sample and clip."""
    n_layers = layout[_N_LAYERS]
    widest = layout[_WIDEST]
    categorical_sizes = layout[_WIDTHS + n_layers :]
    n_inputs = observations.shape[2]
    unused_slopes = at(packed, 2 * widest)
    shift = at(packed, 3 * widest)
    scale = at(packed, 4 * widest)
    limit = packed[5 * widest]
    for env in range(observations.shape[1]):
        x, y = at(packed, 0), at(packed, widest)  # A layer's input and its output.
        is_finite = True
        for i in range(n_inputs):
            is_finite &= np.isfinite(observations[row, env, i])
            x[i] = min(max((observations[row, env, i] - shift[i]) * scale[i], -limit), limit)
        if not is_finite:
            return env + 1

        parameters = at(packed, 5 * widest + STRIP)
        n_in = n_inputs
        for layer in range(n_layers):
            n_out = layout[_WIDTHS + layer]
            for unit in range(0, n_out, STRIP):
                weights = at(parameters, n_out + unit * n_in)
                _strip_product(at(y, unit), at(parameters, unit), x, 0, 1, weights, n_in)
            if layer < n_layers - 1:
                slopes = rows_at(unused_slopes, 0)
                activate(layout[_ACTIVATION], rows_at(y, 0), slopes, n_out // PANEL)
            x, y = y, x
            parameters = at(parameters, n_out * (n_in + 1))
            n_in = n_out

        log_std = parameters  # It follows the last layer.
        log_prob = _sample_action(
            x,
            y,
            log_std,
            categorical_sizes,
            bounds,
            masks[row, env],
            actions[row, env],
            env_actions[env],
        )
        if math.isnan(log_prob):
            return env + 1
        log_probs[row, env] = log_prob
    return 0
