"""One minibatch of PPO in one compiled call: both passes, the loss, clipping and Adam.

The functions here share these arguments:

    store            the array of a `ParameterStore`, with the actor first and then the critic
    layers           a network's table of layers (see `mlp`)
    panels           a network's work space (see `mlp`)
    targets          a network's float32 rows for the loss (see `loss`)
    samples          [n, columns] float32: observation, return, value, advantage, log-probability,
                     actions, mask. The critic reads the whole observation, and the actor may read
                     only its start.
    indices          the rows of `samples` that make up this minibatch
    hyperparameters  float64, indexed as in `loss`
    losses           float64 results, indexed as in `loss`
"""

import math
from typing import Any

from numpy import float32

from paceline.algorithms.ppo.fused import loss
from paceline.kernels import adam, mlp
from paceline.kernels.jit import helper, kernel
from paceline.kernels.pairing import SECOND, START, STATUS, STOP, barrier, is_second_ready
from paceline.kernels.parameters import GRADIENT
from paceline.kernels.simd import PANEL, at, non_literal, rows_at

Array = Any

STEPPED, KL_EXCEEDED, NOT_FINITE = range(3)
"""The outcomes of a minibatch."""
_ACTOR, _CRITIC = range(2)

_NETWORK_TYPES = "i8[:, ::1], f4[:, ::1], f4[::1]"
_SHARED_TYPES = "f4[:, ::1], i8[::1], f4[:, ::1], f8[::1], i8[::1], i8[::1], f8[:, ::1]"


@helper
def _standardization(samples: Array, indices: Array, column: int) -> tuple[float32, float32]:
    """Return the mean of a column over the minibatch, and 1 / (its standard deviation + 1e-8)."""
    mean = 0.0
    for index in range(len(indices)):
        mean += samples[indices[index], column]
    mean /= len(indices)
    squares = 0.0
    for index in range(len(indices)):
        deviation = samples[indices[index], column] - mean
        squares += deviation * deviation
    return float32(mean), float32(1 / (math.sqrt(squares / (len(indices) - 1)) + 1e-8))


@helper
def _add_gradient(
    is_actor: bool,
    layers: Array,
    panels: Array,
    targets_array: Array,
    store: Array,
    categorical_sizes: Array,
    samples: Array,
    n_observed: int,
    hyperparameters: Array,
    indices: Array,
    losses: Array,
) -> None:
    """Add the gradient of one network's part of the loss to the store."""
    parameters, gradient = at(store, 0), at(store, GRADIENT * store.shape[1])
    targets = rows_at(at(targets_array, 0), 0)
    last = len(layers) - 1
    n_inputs = layers[0, mlp.N_IN]
    n_columns = samples.shape[1]
    size = len(indices)
    n_gaussian = layers[last, mlp.N_OUT]
    for index in range(len(categorical_sizes)):
        n_gaussian -= categorical_sizes[index]
    log_std_offset = layers[last, mlp.BIAS] + layers[last, mlp.N_OUT]  # It follows the last bias.
    # The critic reads only the columns before the advantage.
    advantage_column = n_observed + loss.ADVANTAGE - loss.RETURN
    n_targets = (n_columns if is_actor else advantage_column) - n_observed
    shift, scale = float32(0), float32(1)
    if is_actor and hyperparameters[loss.NORMALIZE_ADVANTAGE] > 0 and size > 1:
        shift, scale = _standardization(samples, indices, advantage_column)

    n_filled = non_literal(0)
    for first in range(0, size, PANEL):
        panel = at(panels, n_filled * panels.shape[1])
        input_rows = at(panel, layers[0, mlp.INPUT])
        target_rows = at(targets_array, loss.RETURN * PANEL)
        mlp.gather(input_rows, n_inputs, at(samples, 0), n_columns, indices, first)
        mlp.gather(target_rows, n_targets, at(samples, n_observed), n_columns, indices, first)
        targets[loss.SAMPLE_WEIGHT] = 1 / size
        for lane in range(size - first, PANEL):
            targets_array[loss.SAMPLE_WEIGHT * PANEL + lane] = 0

        mlp.forward(layers, parameters, panel)
        outputs = rows_at(at(panel, layers[last, mlp.VALUE]), 0)
        deltas = rows_at(at(panel, layers[last, mlp.DELTA]), 0)
        if is_actor:
            targets[loss.ADVANTAGE] = (targets[loss.ADVANTAGE] - shift) * scale
            loss.policy_loss(
                outputs,
                deltas,
                targets,
                categorical_sizes,
                n_gaussian,
                at(parameters, log_std_offset),
                at(gradient, log_std_offset),
                hyperparameters,
                losses,
            )
        else:
            loss.value_loss(outputs, deltas, targets, hyperparameters, losses)
        mlp.backward(layers, parameters, panel)

        n_filled += 1
        if n_filled == len(panels) or first + PANEL >= size:
            mlp.add_gradients(layers, gradient, at(panels, 0), panels.shape[1], n_filled)
            n_filled = 0


@helper
def _decide_on_step(hyperparameters: Array, losses: Array) -> int:
    """Decide from both networks' results whether to take a step, and how much to clip it."""
    norm = math.sqrt(losses[loss.ACTOR_SQUARED_NORM] + losses[loss.CRITIC_SQUARED_NORM])
    losses[loss.GRAD_NORM] = norm
    if not math.isfinite(norm + losses[loss.POLICY_LOSS] + losses[loss.VALUE_LOSS]):
        return NOT_FINITE
    if losses[loss.APPROX_KL] > hyperparameters[loss.MAX_KL]:
        return KL_EXCEEDED
    hyperparameters[loss.ADAM_STEPS] += 1
    max_norm = hyperparameters[loss.MAX_GRAD_NORM]
    hyperparameters[loss.GRADIENT_SCALE] = adam.clipping_factor(norm, max_norm)
    return STEPPED


@kernel(f"i8(i8, {_NETWORK_TYPES}, {_NETWORK_TYPES}, {_SHARED_TYPES}, i8, i8, i8)", nogil=True)
def train_minibatch(
    thread: int,
    actor_layers: Array,
    actor_panels: Array,
    actor_targets: Array,
    critic_layers: Array,
    critic_panels: Array,
    critic_targets: Array,
    store: Array,
    categorical_sizes: Array,
    samples: Array,
    hyperparameters: Array,
    signals: Array,
    order: Array,
    results: Array,
    row: int,
    start: int,
    stop: int,
) -> int:
    """Train on the samples `order[start:stop]`, and return the outcome.

    The losses go to `results[row]`. If no step is taken, the gradient stays in the store.

    The first thread calls this once for each minibatch. A second thread (see `pairing`) calls it
    once, stays until the pair is closed, and does the actor's part of each of the first's calls. It
    passes its losses through the last row of `results`. The threads pass a barrier before a
    minibatch, when both gradients are ready, and when the first has decided on the step.
    """
    is_second = thread == SECOND
    is_paired = is_second or is_second_ready(signals)
    losses_of_second = results[len(results) - 1]
    losses = results[len(results) - 1 if is_second else row]
    # Network i has the parameters from bounds[i] up to bounds[i + 1].
    bounds = (non_literal(0), critic_layers[0, mlp.WEIGHT], store.shape[1])
    first_network = _CRITIC if is_paired and not is_second else _ACTOR
    last_network = _ACTOR if is_second else _CRITIC
    if not is_second:
        signals[START], signals[STOP] = start, stop
    while not is_paired or barrier(signals, thread):
        indices = order[signals[START] : signals[STOP]]
        losses[:] = 0
        for network in range(first_network, last_network + 1):
            is_actor = network == _ACTOR
            _add_gradient(
                is_actor,
                actor_layers if is_actor else critic_layers,
                actor_panels if is_actor else critic_panels,
                actor_targets if is_actor else critic_targets,
                store,
                categorical_sizes,
                samples,
                critic_layers[0, mlp.N_IN],
                hyperparameters,
                indices,
                losses,
            )
            squared_norm = adam.squared_gradient_norm(store, bounds[network], bounds[network + 1])
            losses[loss.ACTOR_SQUARED_NORM + network] = squared_norm
        if is_paired:
            barrier(signals, thread)
        if not is_second:
            if is_paired:
                for index in range(loss.N_LOSSES):
                    losses[index] += losses_of_second[index]
            signals[STATUS] = _decide_on_step(hyperparameters, losses)
        if is_paired:
            barrier(signals, thread)
        if signals[STATUS] == STEPPED:
            for network in range(first_network, last_network + 1):
                adam.step(
                    store,
                    bounds[network],
                    bounds[network + 1],
                    hyperparameters[loss.ADAM_STEPS],
                    hyperparameters[loss.LEARNING_RATE],
                    hyperparameters[loss.ADAM_EPSILON],
                    hyperparameters[loss.GRADIENT_SCALE],
                )
        if not is_second:
            break
    return int(signals[STATUS])
