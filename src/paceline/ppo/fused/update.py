"""The learner's kernels: gradients, clipping and Adam for one minibatch.

They share these arguments:

    store     [4, n] float32: the parameters, their gradient and Adam's two moments; the actor's
              part and the critic's are each a whole number of rows long
    layers    a network's table (see `mlp`)
    work      [panels, panel size] float32, a network's own
    targets   float32 rows for the loss (see `loss`), a network's own
    samples   [n, columns] float32: observation, return, value, advantage, log-probability,
              actions, mask
    picks     the rows of `samples` that make up this minibatch
    controls  float64 settings, and `losses` float64 results, both indexed as in `loss`
"""

import math
from typing import Any

import numpy as np
from numpy import float32

from paceline.ppo.fused import loss, mlp
from paceline.ppo.fused.pairing import SECOND, START, STATUS, STOP, has_arrived, meet
from paceline.ppo.fused.simd import PANEL, Pointer, at, filled, rows_at, total, variable
from paceline.ppo.jit import helper, kernel

Array = Any

PARAMETERS, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(4)
STEPPED, KL_EXCEEDED, NOT_FINITE = range(3)

ZERO, ONE = float32(0), float32(1)  # A plain literal would widen a loop to float64.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-5
# The moments of a dead unit decay towards denormals, which some CPUs take 100 cycles over.
_NEGLIGIBLE = float32(1e-30)

_NETWORK = "i8[:, ::1], f4[:, ::1], f4[::1]"
_SHARED = "f4[:, ::1], i8[::1], f4[:, ::1], f8[::1], i8[::1], i8[::1]"


@helper
def _gather(
    rows: Pointer, count: int, source: Pointer, stride: int, picks: Array, first: int
) -> None:
    """Transpose `count` columns of the picked samples into rows. Spare lanes repeat the last."""
    for lane in range(PANEL):
        sample = at(source, picks[min(first + lane, len(picks) - 1)] * stride)
        for column in range(count):
            rows[column * PANEL + lane] = sample[column]


@helper
def _advantage_moments(samples: Array, picks: Array, column: int) -> tuple[float32, float32]:
    """The shift and the scale that standardise the minibatch's advantages."""
    mean = spread = 0.0
    for index in range(len(picks)):
        mean += samples[picks[index], column]
    mean /= len(picks)
    for index in range(len(picks)):
        deviation = samples[picks[index], column] - mean
        spread += deviation * deviation
    return float32(mean), float32(1 / (math.sqrt(spread / (len(picks) - 1)) + 1e-8))


@helper
def _differentiate(
    is_actor: bool,
    layers: Array,
    work: Array,
    targets_array: Array,
    store: Array,
    heads: Array,
    samples: Array,
    controls: Array,
    picks: Array,
    losses: Array,
) -> None:
    """Add the gradient of one network's part of the loss to the store."""
    parameters, gradient = at(store, 0), at(store, GRADIENT * store.shape[1])
    targets, last = rows_at(at(targets_array, 0), 0), len(layers) - 1
    n_inputs, n_columns, size = layers[0, mlp.N_IN], samples.shape[1], len(picks)
    n_gaussian = layers[last, mlp.N_OUT]
    for head in range(len(heads)):
        n_gaussian -= heads[head]
    log_std = layers[last, mlp.BIAS] + layers[last, mlp.N_OUT]
    shift, scale = ZERO, ONE
    if is_actor and controls[loss.NORMALIZE_ADVANTAGE] > 0 and size > 1:
        shift, scale = _advantage_moments(samples, picks, n_inputs + loss.ADVANTAGE - loss.RETURN)
    n_targets = n_columns - n_inputs if is_actor else loss.ADVANTAGE - loss.RETURN

    panels = variable(0)
    for first in range(0, size, PANEL):
        panel, columns = at(work, panels * work.shape[1]), at(targets_array, loss.RETURN * PANEL)
        outputs = rows_at(at(panel, layers[last, mlp.VALUE]), 0)
        deltas = rows_at(at(panel, layers[last, mlp.DELTA]), 0)
        _gather(at(panel, layers[0, mlp.INPUT]), n_inputs, at(samples, 0), n_columns, picks, first)
        _gather(columns, n_targets, at(samples, n_inputs), n_columns, picks, first)
        targets[loss.SHARE] = 1 / size
        for lane in range(size - first, PANEL):
            targets_array[loss.SHARE * PANEL + lane] = 0

        mlp.forward(layers, parameters, panel)
        if is_actor:
            targets[loss.ADVANTAGE] = (targets[loss.ADVANTAGE] - shift) * scale
            std, std_gradient = at(parameters, log_std), at(gradient, log_std)
            loss.policy_loss(
                outputs, deltas, targets, heads, n_gaussian, std, std_gradient, controls, losses
            )
        else:
            loss.value_loss(outputs, deltas, targets, controls, losses)
        mlp.backward(layers, parameters, panel)

        panels += 1
        if panels == len(work) or first + PANEL >= size:
            mlp.add_gradients(layers, gradient, at(work, 0), work.shape[1], panels)
            panels = 0


@helper
def _sum_of_squares(store: Array, start: int, stop: int) -> float:
    squares, rows = filled(0.0), rows_at(at(store, GRADIENT * store.shape[1]), 0)
    for row in range(start // PANEL, stop // PANEL):
        squares += rows[row] * rows[row]
    return float(total(squares))


@helper
def _judge(controls: Array, losses: Array) -> int:
    """Decide from both networks' results whether to take a step, and how much to clip."""
    norm = math.sqrt(losses[loss.ACTOR_SQUARES] + losses[loss.CRITIC_SQUARES])
    losses[loss.GRAD_NORM] = norm
    if not math.isfinite(norm + losses[loss.POLICY_LOSS] + losses[loss.VALUE_LOSS]):
        return NOT_FINITE
    if losses[loss.APPROX_KL] > controls[loss.MAX_KL]:
        return KL_EXCEEDED
    controls[loss.ADAM_STEPS] += 1
    controls[loss.GRADIENT_SCALE] = min(1.0, controls[loss.MAX_GRAD_NORM] / (norm + 1e-6))
    return STEPPED


@helper
def _adam(store: Array, start: int, stop: int, controls: Array) -> None:
    """Take a step on part of the parameters, and clear their gradient for the next minibatch."""
    size, steps = store.shape[1], controls[loss.ADAM_STEPS]
    parameters, gradient = at(store, start), at(store, GRADIENT * size + start)
    first, second = at(store, FIRST_MOMENT * size + start), at(store, SECOND_MOMENT * size + start)
    scale = float32(controls[loss.GRADIENT_SCALE])
    rate = float32(controls[loss.LEARNING_RATE] / (1 - _BETA_1**steps))
    correction = float32(1 / math.sqrt(1 - _BETA_2**steps))
    for i in range(stop - start):
        g = gradient[i] * scale
        m = float32(_BETA_1) * first[i] + float32(1 - _BETA_1) * g
        v = float32(_BETA_2) * second[i] + float32(1 - _BETA_2) * g * g
        first[i] = ZERO if abs(m) < _NEGLIGIBLE else m
        second[i] = ZERO if v < _NEGLIGIBLE else v
        parameters[i] -= rate * m / (np.sqrt(v) * correction + float32(_EPSILON))
        gradient[i] = ZERO


@kernel(f"i8(i8, {_NETWORK}, {_NETWORK}, {_SHARED}, f8[:, ::1], i8, i8, i8)", nogil=True)
def train_minibatch(
    side: int,
    actor: Array,
    actor_work: Array,
    actor_targets: Array,
    critic: Array,
    critic_work: Array,
    critic_targets: Array,
    store: Array,
    heads: Array,
    samples: Array,
    controls: Array,
    signals: Array,
    order: Array,
    results: Array,
    row: int,
    start: int,
    stop: int,
) -> int:
    """Forward, loss, backward, clipping and Adam, on the samples `order[start:stop]`.

    The losses go to `results[row]`, and the gradient stays in the store if no step was taken.
    The second thread stays in here until it is dismissed, and does the actor's part of each call
    of the first. Its losses go by way of the last row.
    """
    is_second = side == SECOND
    is_paired = is_second or has_arrived(signals)
    losses, theirs = results[len(results) - 1 if is_second else row], results[len(results) - 1]
    edges = (variable(0), critic[0, mlp.WEIGHT], store.shape[1])
    first, end = (0, 1) if is_second else (1, 2) if is_paired else (0, 2)
    if not is_second:
        signals[START], signals[STOP] = start, stop
    while not is_paired or meet(signals, side):
        picks = order[signals[START] : signals[STOP]]
        losses[:] = 0
        for network in range(first, end):
            is_actor = network == 0
            own = (actor, actor_work, actor_targets)
            own = own if is_actor else (critic, critic_work, critic_targets)
            _differentiate(is_actor, *own, store, heads, samples, controls, picks, losses)
            squares = _sum_of_squares(store, edges[network], edges[network + 1])
            losses[loss.ACTOR_SQUARES + network] = squares
        if is_paired:
            meet(signals, side)
        if not is_second:
            for index in range(loss.N_LOSSES * is_paired):
                losses[index] += theirs[index]
            signals[STATUS] = _judge(controls, losses)
        if is_paired:
            meet(signals, side)
        if signals[STATUS] == STEPPED:
            for network in range(first, end):
                _adam(store, edges[network], edges[network + 1], controls)
        if not is_second:
            break
    return int(signals[STATUS])


@kernel("void(i8[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], i8[::1], f4[::1])", nogil=True)
def predict_values(
    critic: Array, work: Array, store: Array, observations: Array, picks: Array, values: Array
) -> None:
    """Write the critic's value of each picked observation to `values`."""
    panel, n_inputs = at(work, 0), critic[0, mlp.N_IN]
    inputs, outputs = at(panel, critic[0, mlp.INPUT]), at(panel, critic[len(critic) - 1, mlp.VALUE])
    for first in range(0, len(picks), PANEL):
        _gather(inputs, n_inputs, at(observations, 0), n_inputs, picks, first)
        mlp.forward(critic, at(store, 0), panel)
        for lane in range(min(PANEL, len(picks) - first)):
            values[first + lane] = outputs[lane]
