"""DQN's update in compiled code, in the order of SB3's.

With the target network Q', and the legal action a' that is best by Q', or by Q with `double_q`:

    δ = Q(s, a) - (rewards + discount Q'(s', a'))
    loss = mean(δ² / 2 if |δ| < 1, and otherwise |δ| - 1/2), so ∂loss/∂Q(s, a) = clip(δ, -1, 1)

That is the Huber loss. See Mnih et al. (2015), "Human-level control through deep reinforcement
learning", and van Hasselt et al. (2016), "Deep reinforcement learning with double Q-learning".
"""

import math
from typing import Any

from paceline.kernels import adam, mlp
from paceline.kernels.functions import clamp
from paceline.kernels.jit import helper
from paceline.kernels.off_policy import network as net
from paceline.kernels.off_policy import replay as batch
from paceline.kernels.off_policy.network import Network
from paceline.kernels.off_policy.replay import Replay
from paceline.kernels.off_policy.signature import (
    FIRST_OWN_HYPERPARAMETER,
    FIRST_OWN_LOSS,
    LEARNING_RATE,
    WEIGHT_CHECK,
    update_kernel,
)
from paceline.kernels.off_policy.team import ThreadTeam, half, meet, next_update, parts
from paceline.kernels.random import random_integer
from paceline.kernels.simd import Row, Rows, filled, non_literal, total, where

Array = Any

IS_DOUBLE, MAX_GRAD_NORM, N_HYPERPARAMETERS = range(
    FIRST_OWN_HYPERPARAMETER, FIRST_OWN_HYPERPARAMETER + 3
)
LOSS, _SQUARED_NORM = range(FIRST_OWN_LOSS, FIRST_OWN_LOSS + 2)


@helper
def _best_options(values: Rows, masks: Rows, n_options: int) -> Row:
    best, best_values = filled(0.0), filled(-math.inf)
    for option in range(n_options):
        legal_values = where(masks[option] > 0.0, values[option], -math.inf)
        best = where(legal_values > best_values, option, best)
        best_values = where(legal_values > best_values, legal_values, best_values)
    return best


@helper
def _values_of(values: Rows, options: Row, n_options: int) -> Row:
    chosen = filled(0.0)
    for option in range(n_options):
        chosen = where(options == option, values[option], chosen)
    return chosen


@helper
def _loss(network: Network, replay: Replay, panel: int, is_double: bool) -> float:
    """Return one panel's part of the loss, and write its gradient to the output deltas."""
    n_inputs = batch.observation_size(replay)
    n_options = network.layers[len(network.layers) - 1, mlp.N_OUT]
    first_input = non_literal(0)
    net.set_inputs(network, panel, first_input, batch.next_observations_in(replay, panel), n_inputs)
    values = net.forward(network, panel, not is_double)
    next_options = _best_options(values, batch.next_masks_in(replay, panel), n_options)
    if is_double:
        values = net.forward(network, panel, True)
    targets = batch.td_targets(replay, panel, _values_of(values, next_options, n_options))

    net.set_inputs(network, panel, first_input, batch.observations_in(replay, panel), n_inputs)
    options = batch.actions_in(replay, panel)[0]
    errors = _values_of(net.forward(network, panel, False), options, n_options) - targets
    clipped = clamp(errors, -1.0, 1.0)
    weighted = clipped * batch.sample_weights(replay, panel)
    deltas = net.output_deltas(network, panel)
    for option in range(n_options):
        deltas[option] = where(options == option, weighted, 0.0)
    return float(total(weighted * (errors - 0.5 * clipped)))


@update_kernel(n_networks=1)
def train(
    networks: tuple[Network],
    replay: Replay,
    _work: Array,
    hyperparameters: Array,
    losses: Array,
    run_key: int,
    signals: Array,
    thread: int,
    is_paired: bool,
) -> float:
    team = ThreadTeam(signals, thread, is_paired)
    network = networks[0]
    n_panels = len(replay.minibatch)
    while True:
        number = next_update(team)
        if number == 0:
            return float(losses.sum())
        for part in parts(team):
            for panel in half(part, n_panels):
                batch.sample(replay, panel, random_integer(run_key, number))
                losses[part, LOSS] += _loss(network, replay, panel, hyperparameters[IS_DOUBLE] > 0)
                net.backward(network, panel)
            net.add_gradients(network, half(part, n_panels), part == 1)
        meet(team)
        for part in parts(team):
            weights = net.half_of_weights(network, part)
            losses[part, _SQUARED_NORM] = net.join_gradients(network, weights)
        meet(team)
        norm = math.sqrt(losses[0, _SQUARED_NORM] + losses[1, _SQUARED_NORM])
        scale = adam.clipping_factor(norm, hyperparameters[MAX_GRAD_NORM])
        rate = hyperparameters[LEARNING_RATE]
        for part in parts(team):
            weights = net.half_of_weights(network, part)
            losses[part, WEIGHT_CHECK] += net.step(network, weights, number, rate, scale, 0.0)
        meet(team)
