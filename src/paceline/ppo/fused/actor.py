"""Fused acting: normalise, run the actor, sample and clip, in one compiled call a step.

Each environment's row is computed alone, so its bits do not depend on how many others there are.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import float32

from paceline.envs.actions import Controls
from paceline.ppo.fused.buffers import aligned_zeros, round_up
from paceline.ppo.fused.functions import ACTIVATIONS, activate
from paceline.ppo.fused.loss import HALF_LOG_TWO_PI
from paceline.ppo.fused.simd import PANEL, Pointer, at, rows_at, variable
from paceline.ppo.fused.tiles import add_each, product_tile
from paceline.ppo.jit import helper, kernel
from paceline.ppo.network import Floats
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Rollout

Array = Any

# `shape` is an int64 vector: these three, then each layer's padded width, then each head's size.
_N_LAYERS, _ACTIVATION, _WIDEST, _WIDTHS = range(4)
STRIP = 2 * PANEL
"""This many units of a layer are computed at a time."""
_strip = product_tile(1, STRIP, add_each)


class FusedActor:
    """An `Actor` for MLPs."""

    def __init__(self) -> None:
        self._act = act.unchecked()

    def forget(self) -> None:
        """An MLP has no memory."""

    def acting(
        self, policy: Policy, rollout: Rollout, controls: Controls
    ) -> contextlib.nullcontext[Callable[[int], int]]:
        return contextlib.nullcontext(self.bind(policy, rollout, controls))

    def appraise(self, rollout: Rollout) -> Rollout:
        """The learner finds all the values in one batch."""
        return rollout

    def bind(self, policy: Policy, rollout: Rollout, controls: Controls) -> Callable[[int], int]:
        architecture = policy.architecture
        widths = [round_up(n, STRIP) for n in architecture.actor[1:]]
        widest = round_up(max(architecture.actor), STRIP)
        head = (len(widths), ACTIVATIONS[architecture.activation], widest)
        return functools.partial(
            self._act,
            np.array([*head, *widths, *architecture.heads], np.int64),
            _pack(policy, widths, widest),
            policy.plan.actions.bounds,
            rollout.transitions.observations,
            rollout.transitions.masks,
            rollout.actions,
            rollout.log_probs,
            controls,
        )


def _pack(policy: Policy, widths: list[int], widest: int) -> Floats:
    """Lay out all that `act` reads in the order in which it reads it, after its work space.

    Each layer is its bias, then its weights as [strip, input, STRIP]. Padding is zero.
    """
    shift, scale, limit = policy.scaling
    parts = [np.zeros(3 * widest), _padded(shift, widest), _padded(scale, widest)]
    parts.append(np.full(STRIP, limit))
    for layer, (n_in, n_out) in enumerate(pairwise([len(shift), *widths])):
        weight = _padded(policy.weights[f"actor.{layer}.weight"], n_out, n_in)
        parts.append(_padded(policy.weights[f"actor.{layer}.bias"], n_out))
        parts.append(weight.reshape(-1, STRIP, n_in).transpose(0, 2, 1).ravel())
    parts.append(policy.weights["log_std"])
    return np.concatenate(parts, out=aligned_zeros(sum(map(len, parts))))


def _padded(array: Floats, *shape: int) -> Any:
    padded = np.zeros(shape, np.float32)
    padded[tuple(map(slice, array.shape))] = array
    return padded


@helper
def _sample_head(
    logits: Pointer, weights: Pointer, mask: Array, first: int, size: int, draw: float32
) -> tuple[int, float]:
    """Choose by inverting the cumulative probabilities. The choice is -1 if none is possible."""
    peak = -math.inf
    for option in range(first, first + size):
        if mask[option] and logits[option] > peak:
            peak = logits[option]
    mass = 0.0
    for option in range(first, first + size):
        weights[option] = math.exp(float32(logits[option] - peak)) if mask[option] else 0.0
        mass += weights[option]
    choice, remaining = -1, draw * mass
    for option in range(first, first + size):
        if weights[option] > 0:
            choice, remaining = option, remaining - weights[option]
            if remaining < 0:
                break
    if choice < 0 or not math.isfinite(mass):
        return -1, 0.0
    return choice - first, logits[choice] - peak - math.log(float32(mass))


@helper
def _sample(
    outputs: Pointer,
    work: Pointer,
    log_std: Pointer,
    heads: Array,
    bounds: Array,
    mask: Array,
    action: Array,
    control: Array,
) -> float:
    """Turn the noise in `action` into one environment's action. Returns its log-probability, or
    NaN if there is none to take."""
    log_prob, first = 0.0, variable(0)
    for head in range(len(heads)):
        choice, log_p = _sample_head(outputs, work, mask, first, heads[head], action[head])
        if choice < 0:
            return math.nan
        action[head] = control[head] = choice
        log_prob, first = log_prob + log_p, first + heads[head]
    for dimension in range(bounds.shape[1]):
        column = len(heads) + dimension
        noise = action[column]
        drawn = outputs[first + dimension] + math.exp(log_std[dimension]) * noise
        if not np.isfinite(drawn):
            return math.nan
        action[column] = drawn
        control[column] = min(max(drawn, bounds[0, dimension]), bounds[1, dimension])
        log_prob -= 0.5 * noise * noise + log_std[dimension] + HALF_LOG_TWO_PI
    return log_prob


@kernel(
    "i8(i8[::1], f4[::1], f8[:, ::1], b1[:, :, ::1], f4[:, :, ::1], f4[:, ::1], f8[:, ::1],"
    " f4[::1], f4[:, ::1], i8)"
)
def sample(
    heads: Array,
    log_std: Array,
    bounds: Array,
    masks: Array,
    actions: Array,
    log_probs: Array,
    controls: Array,
    work: Array,
    outputs: Array,
    row: int,
) -> int:
    """The end of `act` alone, for a network whose [N, outputs] were computed elsewhere."""
    for env in range(len(outputs)):
        pointers = at(outputs, env * outputs.shape[1]), at(work, 0), at(log_std, 0)
        log_prob = _sample(
            *pointers, heads, bounds, masks[row, env], actions[row, env], controls[env]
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
    shape: Array,
    packed: Array,
    bounds: Array,
    observations: Array,
    masks: Array,
    actions: Array,
    log_probs: Array,
    controls: Array,
    row: int,
) -> int:
    """See `Actor.acting`."""
    n_layers, widest, n_inputs = shape[_N_LAYERS], shape[_WIDEST], observations.shape[2]
    heads = shape[_WIDTHS + n_layers :]
    slopes, shift, scale = at(packed, 2 * widest), at(packed, 3 * widest), at(packed, 4 * widest)
    limit = packed[5 * widest]
    for env in range(observations.shape[1]):
        x, y, parameters = at(packed, 0), at(packed, widest), at(packed, 5 * widest + STRIP)
        finite = True
        for i in range(n_inputs):
            finite &= np.isfinite(observations[row, env, i])
            x[i] = min(max((observations[row, env, i] - shift[i]) * scale[i], -limit), limit)
        if not finite:
            return env + 1

        n_in = n_inputs
        for layer in range(n_layers):
            n_out = shape[_WIDTHS + layer]
            for unit in range(0, n_out, STRIP):
                weights = at(parameters, n_out + unit * n_in)
                _strip(at(y, unit), at(parameters, unit), x, 0, 1, weights, n_in)
            if layer < n_layers - 1:
                activate(shape[_ACTIVATION], rows_at(y, 0), rows_at(slopes, 0), n_out // PANEL)
            x, y, parameters, n_in = y, x, at(parameters, n_out * (n_in + 1)), n_out

        log_prob = _sample(
            x, y, parameters, heads, bounds, masks[row, env], actions[row, env], controls[env]
        )
        if math.isnan(log_prob):
            return env + 1
        log_probs[row, env] = log_prob
    return 0
