"""TD3's update in compiled code, in the order of SB3's.

The actor's action is π(s) = tanh(its outputs). With the target actor π' and standard normal z:

    a' = clip(π'(s') + clip(σ z, -c, c), -1, 1)

    critic loss   Σ over both critics of mean((Q(s, a) - y)²), where y counts the next state as
                  min(Q₁', Q₂')(s', a')
    actor loss    -mean(Q₁(s, π(s))), so ∂loss/∂output = -(1 - π(s)²) ∂Q₁/∂a

The actor is trained, and all three targets move, once in `policy_delay` updates. See Fujimoto et
al. (2018), "Addressing function approximation error in actor-critic methods".
"""

from typing import Any

from paceline.kernels.functions import clamp, tanh_and_slope
from paceline.kernels.jit import helper
from paceline.kernels.off_policy import critics
from paceline.kernels.off_policy import network as net
from paceline.kernels.off_policy import replay as batch
from paceline.kernels.off_policy.critics import NEXT_ACTIONS, Work, slot_rows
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
from paceline.kernels.simd import non_literal, total

Array = Any

TAU, POLICY_DELAY, ACTOR_STEPS_OFFSET, NOISE_STD, NOISE_CLIP, N_HYPERPARAMETERS = range(
    FIRST_OWN_HYPERPARAMETER, FIRST_OWN_HYPERPARAMETER + 6
)
CRITIC_LOSS, ACTOR_LOSS = range(FIRST_OWN_LOSS, FIRST_OWN_LOSS + 2)
NEXT_NOISE, _ACTIONS, _SLOPES, N_SLOTS = range(critics.N_SHARED_SLOTS, critics.N_SHARED_SLOTS + 4)
"""Slots of the work space."""


@helper
def _choose_next_actions(
    actor: Network, replay: Replay, panel: int, work: Work, hyperparameters: Array, key: int
) -> None:
    states = batch.next_observations_in(replay, panel)
    net.set_inputs(actor, panel, non_literal(0), states, batch.observation_size(replay))
    outputs = net.forward(actor, panel, True)
    noise = critics.draw_noise(work, NEXT_NOISE, panel, key)
    actions = slot_rows(work, NEXT_ACTIONS, panel)
    limit = hyperparameters[NOISE_CLIP]
    for i in range(replay.action_size):
        action, _ = tanh_and_slope(outputs[i])
        smoothing = clamp(noise[i] * hyperparameters[NOISE_STD], -limit, limit)
        actions[i] = clamp(action + smoothing, -1.0, 1.0)


@helper
def _actor_loss(actor: Network, critic: Network, replay: Replay, panel: int, work: Work) -> float:
    """Return one panel's part of the actor's loss, and write its gradient to the output deltas."""
    states = batch.observations_in(replay, panel)
    net.set_inputs(actor, panel, non_literal(0), states, batch.observation_size(replay))
    outputs, deltas = net.forward(actor, panel, False), net.output_deltas(actor, panel)
    actions = slot_rows(work, _ACTIONS, panel)
    shares = batch.sample_weights(replay, panel)
    for i in range(replay.action_size):
        actions[i], deltas[i] = tanh_and_slope(outputs[i])
    slopes = critics.slot_pointer(work, _SLOPES, panel)
    values = critics.value_and_slopes(critic, replay, panel, actions, slopes)
    for i in range(replay.action_size):
        deltas[i] = -1.0 * shares * deltas[i] * slot_rows(work, _SLOPES, panel)[i]
    return -float(total(shares * values))


@update_kernel(n_networks=3)
def train(
    networks: tuple[Network, Network, Network],
    replay: Replay,
    work: Work,
    hyperparameters: Array,
    losses: Array,
    run_key: int,
    signals: Array,
    thread: int,
    is_paired: bool,
) -> float:
    team = ThreadTeam(signals, thread, is_paired)
    actor = networks[0]
    n_panels = len(replay.minibatch)
    while True:
        number = next_update(team)
        if number == 0:
            return float(losses.sum())
        key = random_integer(run_key, number)
        learning_rate = hyperparameters[LEARNING_RATE]
        trains_actor = number % int(hyperparameters[POLICY_DELAY]) == 0
        tau = hyperparameters[TAU] if trains_actor else 0.0

        for part in parts(team):
            for panel in half(part, n_panels):
                batch.sample(replay, panel, random_integer(key, 0))
                noise_key = random_integer(key, 1)
                _choose_next_actions(actor, replay, panel, work, hyperparameters, noise_key)
        meet(team)
        for part in parts(team):
            critics.value_next_actions(networks[1 + part], part, replay, work)
        meet(team)
        for part in parts(team):
            critic = networks[1 + part]
            losses[part, CRITIC_LOSS] += critics.add_critic_gradient(critic, replay, work, 1.0)
            weights = net.all_weights(critic)
            losses[part, WEIGHT_CHECK] += net.step(critic, weights, number, learning_rate, 1.0, tau)
        meet(team)
        if not trains_actor:
            continue

        for part in parts(team):
            # Both halves run the first critic, so the second half borrows the other's panels.
            critic = Network(networks[1].layers, networks[1].store, networks[1 + part].panels)
            for panel in half(part, n_panels):
                losses[part, ACTOR_LOSS] += _actor_loss(actor, critic, replay, panel, work)
                net.backward(actor, panel)
            net.add_gradients(actor, half(part, n_panels), part == 1)
        meet(team)
        steps = number // hyperparameters[POLICY_DELAY] + hyperparameters[ACTOR_STEPS_OFFSET]
        for part in parts(team):
            weights = net.half_of_weights(actor, part)
            net.join_gradients(actor, weights)
            losses[part, WEIGHT_CHECK] += net.step(actor, weights, steps, learning_rate, 1.0, tau)
        meet(team)
