"""Acting for an off-policy algorithm in one compiled call a step.

The weights may change at every step, so they are read where the learner leaves them, in PyTorch's
layout. Each environment is computed on its own, from its own random numbers, so its bits do not
depend on how many others there are. The arrays are for T steps in N environments:

    work          [3, widest]         two layers' values, and the slopes, which are not used
    scaling       [3, inputs]         the normaliser's shift, scale and limit
    bounds        [2, D]              of a continuous action. D is 0 for a discrete one.
    random_rates  [T]                 the probability of a uniformly random action
    noise         [N, D]              the action noise, which lasts from step to step
    actions       [T, N, D or 1]      written: scaled to the range -1 to 1, or the option's index
    env_actions   [N, D or 1]         written: stretched to `bounds`, or the option's index
"""

import math
from typing import Any

from paceline.envs.stepping.transitions import RUNNING
from paceline.kernels import mlp
from paceline.kernels.functions import activate
from paceline.kernels.jit import helper, kernel
from paceline.kernels.random import normal, random_integer, uniform
from paceline.kernels.simd import PANEL, Pointer, at, rows_at
from paceline.kernels.tiles import four_dots

Array = Any

# Each use of random numbers within a step has a stream of its own.
_IS_RANDOM, _RANDOM_ACTION, _SAMPLE, _NOISE = range(4)


@helper
def _forward(layers: mlp.Table, weights: Array, work: Array) -> Pointer:
    """Run the MLP on the first row of `work`, and return a pointer to its outputs."""
    x, y = at(work, 0), at(work, work.shape[1])
    for layer in range(len(layers)):
        n_in, n_out = layers[layer, mlp.N_IN], layers[layer, mlp.N_OUT]
        for unit in range(n_in, (n_in + PANEL - 1) // PANEL * PANEL):
            x[unit] = 0
        bias = at(weights, layers[layer, mlp.BIAS])
        n_rows = (n_out + PANEL - 1) // PANEL
        for row in range(n_rows):
            rows_at(y, 0)[row] = rows_at(bias, 0)[row]
        for unit in range(0, n_out, 4):
            four_dots(at(y, unit), at(weights, layers[layer, mlp.WEIGHT] + unit * n_in), x, n_in)
        if layer < len(layers) - 1:
            slopes = rows_at(at(work, 2 * work.shape[1]), 0)
            activate(layers[layer, mlp.ACTIVATION], rows_at(y, 0), slopes, n_rows)
        x, y = y, x
    return x


@helper
def _choose_option(values: Pointer, mask: Array, is_random: bool, key: int) -> int:
    """Return the best legal option or a random legal one, or -1 if none is legal."""
    best = -1
    n_legal = 0
    for option in range(len(mask)):
        if mask[option]:
            n_legal += 1
            if best < 0 or values[option] > values[best]:
                best = option
    if not is_random or n_legal == 0:
        return best
    remaining = random_integer(key, _RANDOM_ACTION) % n_legal
    for option in range(len(mask)):
        remaining -= mask[option]
        if remaining < 0:
            return option
    return -1


@kernel(
    "i8(i8[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1], f8[:, ::1], f4[::1], f8[:, ::1],"
    " f4[:, :, ::1], b1[:, :, ::1], u1[:, ::1], b1[:, ::1], f4[:, :, ::1], f8[:, ::1],"
    " f8, f8, f8, f8, i8, i8, i8)"
)
def act(
    layers: mlp.Table,
    weights: Array,
    work: Array,
    scaling: Array,
    bounds: Array,
    random_rates: Array,
    noise: Array,
    observations: Array,
    masks: Array,
    outcomes: Array,
    valid: Array,
    actions: Array,
    env_actions: Array,
    noise_decay: float,
    noise_scale: float,
    min_log_std: float,
    max_log_std: float,
    rollout_key: int,
    first_env: int,
    row: int,
) -> int:
    """Choose the actions of step `row`.

    The network's outputs are the options' values, or a mean for each dimension, which may be
    followed by a log standard deviation for each. Returns 0, or 1 + the index of the first
    environment that has no finite, legal action.
    """
    n_dimensions = bounds.shape[1]
    n_outputs = layers[len(layers) - 1, mlp.N_OUT]
    for env in range(observations.shape[1]):
        is_finite = True
        for i in range(observations.shape[2]):
            is_finite &= math.isfinite(observations[row, env, i])
            scaled = (observations[row, env, i] - scaling[0, i]) * scaling[1, i]
            work[0, i] = min(max(scaled, -scaling[2, i]), scaling[2, i])
        outputs = _forward(layers, weights, work)
        for i in range(n_outputs):
            is_finite &= math.isfinite(outputs[i])
        if not is_finite:
            return env + 1

        key = random_integer(random_integer(rollout_key, first_env + env), row)
        is_random = uniform(key, _IS_RANDOM) < random_rates[row]
        if n_dimensions == 0:
            option = _choose_option(outputs, masks[row, env], is_random, key)
            if option < 0:
                return env + 1
            actions[row, env, 0] = env_actions[env, 0] = option
        is_new_episode = row > 0 and (outcomes[row - 1, env] != RUNNING or not valid[row - 1, env])
        for i in range(n_dimensions):
            if is_random:
                action = 2 * float(uniform(random_integer(key, _RANDOM_ACTION), i)) - 1
            elif n_outputs > n_dimensions:
                log_std = min(max(outputs[n_dimensions + i], min_log_std), max_log_std)
                sample = normal(random_integer(key, _SAMPLE), i)
                action = math.tanh(outputs[i] + math.exp(log_std) * sample)
            else:
                action = math.tanh(outputs[i])
            if noise_scale > 0:
                kept = 0.0 if is_new_episode else noise_decay * noise[env, i]
                noise[env, i] = kept + noise_scale * normal(random_integer(key, _NOISE), i)
                action = min(max(action + noise[env, i], -1.0), 1.0)
            actions[row, env, i] = action
            low, high = bounds[0, i], bounds[1, i]
            env_actions[env, i] = min(low + (action + 1) * (0.5 * (high - low)), high)
    return 0
