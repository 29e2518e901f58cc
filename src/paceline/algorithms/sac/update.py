"""SAC's update in compiled code, in the order of SB3's.

The actor gives μ and log σ. With standard normal noise z, and ε = 1e-6 as in SB3:

    u = μ + σ z      a = tanh(u)      log π(a) = Σ -z²/2 - log σ - log(2π)/2 - log(1 - a² + ε)

    critic loss   Σ over both critics of mean((Q(s, a) - y)²) / 2, where y counts the next state
                  as min(Q₁', Q₂')(s', a') - α log π(a'), for a' drawn from the actor
    actor loss    mean(α log π(a) - min(Q₁, Q₂)(s, a)), for a drawn from the actor
    α's loss      -log α mean(log π(a) + target entropy)

See Haarnoja et al. (2018), "Soft actor-critic algorithms and applications".
"""

import math
from typing import Any

from paceline.kernels import mlp
from paceline.kernels.functions import HALF_LOG_TWO_PI, clamp, exp, log, tanh_and_slope
from paceline.kernels.jit import helper
from paceline.kernels.off_policy import critics
from paceline.kernels.off_policy import network as net
from paceline.kernels.off_policy import replay as batch
from paceline.kernels.off_policy.critics import NEXT_ACTIONS, NEXT_PENALTIES, Work, slot_rows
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
from paceline.kernels.parameters import GRADIENT
from paceline.kernels.random import random_integer
from paceline.kernels.simd import Row, Rows, filled, non_literal, total, where

Array = Any

(
    TAU,
    POLICY_DELAY,
    ACTOR_STEPS_OFFSET,
    TARGET_UPDATE_INTERVAL,
    FIXED_ENT_COEF,  # It is negative if the coefficient is learned.
    TARGET_ENTROPY,
    MIN_LOG_STD,
    MAX_LOG_STD,
    N_HYPERPARAMETERS,
) = range(FIRST_OWN_HYPERPARAMETER, FIRST_OWN_HYPERPARAMETER + 9)
CRITIC_LOSS, ACTOR_LOSS, ENT_COEF_LOSS = range(FIRST_OWN_LOSS, FIRST_OWN_LOSS + 3)
# These are slots of the work space. The second critic's follow the first's.
(
    NEXT_NOISE,
    NOISE,
    _ACTIONS,
    _LOG_PROBS,
    _VALUES,
    _SECOND_VALUES,
    _SLOPES,
    _SECOND_SLOPES,
    N_SLOTS,
) = range(critics.N_SHARED_SLOTS, critics.N_SHARED_SLOTS + 9)

_EPSILON = 1e-6


@helper
def _sample_actions(
    actor: Network, panel: int, states: Rows, noise: Rows, actions: Rows, hyperparameters: Array
) -> Row:
    """Run the actor, write its actions for this noise, and return their log-probabilities."""
    net.set_inputs(actor, panel, non_literal(0), states, actor.layers[0, mlp.N_IN])
    outputs = net.forward(actor, panel, False)
    size = actor.layers[len(actor.layers) - 1, mlp.N_OUT] // 2
    low, high = hyperparameters[MIN_LOG_STD], hyperparameters[MAX_LOG_STD]
    log_probs = filled(0.0)
    for i in range(size):
        log_std = clamp(outputs[size + i], low, high)
        action, slope = tanh_and_slope(outputs[i] + exp(log_std) * noise[i])
        actions[i] = action
        log_probs -= 0.5 * noise[i] * noise[i] + log_std + HALF_LOG_TWO_PI + log(slope + _EPSILON)
    return log_probs


@helper
def _actor_loss(
    actor: Network, panel: int, weights: Row, work: Work, alpha: float, hyperparameters: Array
) -> float:
    """Return one panel's part of the actor's loss, and write its gradient to the output deltas.

    With Q the smaller critic, and a' = 1 - a² the slope of the tanh:

        ∂loss/∂μ = ∂loss/∂u = α 2 a a' / (a' + ε) - a' ∂Q/∂a
        ∂loss/∂log σ = σ z ∂loss/∂u - α, or 0 where log σ was clamped
    """
    outputs, deltas = net.outputs(actor, panel), net.output_deltas(actor, panel)
    noise = slot_rows(work, NOISE, panel)
    first, second = slot_rows(work, _VALUES, panel)[0], slot_rows(work, _SECOND_VALUES, panel)[0]
    first_slopes = slot_rows(work, _SLOPES, panel)
    second_slopes = slot_rows(work, _SECOND_SLOPES, panel)
    size = work.shape[2]
    for i in range(size):
        unclamped = outputs[size + i]
        log_std = clamp(unclamped, hyperparameters[MIN_LOG_STD], hyperparameters[MAX_LOG_STD])
        spread = exp(log_std) * noise[i]
        action, slope = tanh_and_slope(outputs[i] + spread)
        value_slope = where(second < first, second_slopes[i], first_slopes[i])
        mean_delta = slope * (2.0 * alpha * action / (slope + _EPSILON) - value_slope)
        deltas[i] = weights * mean_delta
        deltas[size + i] = where(log_std == unclamped, weights * (spread * mean_delta - alpha), 0.0)
    log_probs = slot_rows(work, _LOG_PROBS, panel)[0]
    return float(total(weights * (alpha * log_probs - critics.minimum(first, second))))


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
    last = len(actor.layers) - 1
    log_alpha_index = actor.layers[last, mlp.BIAS] + actor.layers[last, mlp.N_OUT]
    while True:
        number = next_update(team)
        if number == 0:
            return float(losses.sum())
        key = random_integer(run_key, number)
        learning_rate = hyperparameters[LEARNING_RATE]
        trains_actor = number % int(hyperparameters[POLICY_DELAY]) == 0
        moves_targets = number % int(hyperparameters[TARGET_UPDATE_INTERVAL]) == 0
        learns_alpha = hyperparameters[FIXED_ENT_COEF] < 0
        log_alpha = actor.store[0, log_alpha_index]
        alpha = math.exp(log_alpha) if learns_alpha else hyperparameters[FIXED_ENT_COEF]

        # Draw the minibatch, and the actor's actions for its next states and its states.
        for part in parts(team):
            for panel in half(part, n_panels):
                batch.sample(replay, panel, random_integer(key, 0))
                states = batch.next_observations_in(replay, panel)
                noise = critics.draw_noise(work, NEXT_NOISE, panel, random_integer(key, 1))
                actions = slot_rows(work, NEXT_ACTIONS, panel)
                log_probs = _sample_actions(actor, panel, states, noise, actions, hyperparameters)
                slot_rows(work, NEXT_PENALTIES, panel)[0] = alpha * log_probs
                if trains_actor:
                    states = batch.observations_in(replay, panel)
                    noise = critics.draw_noise(work, NOISE, panel, random_integer(key, 2))
                    actions = slot_rows(work, _ACTIONS, panel)
                    slot_rows(work, _LOG_PROBS, panel)[0] = _sample_actions(
                        actor, panel, states, noise, actions, hyperparameters
                    )
        meet(team)
        for part in parts(team):
            critics.value_next_actions(networks[1 + part], part, replay, work)
        meet(team)

        # Train each critic, and let it then judge the actor's actions.
        for part in parts(team):
            critic = networks[1 + part]
            losses[part, CRITIC_LOSS] += critics.add_critic_gradient(critic, replay, work, 0.5)
            tau = hyperparameters[TAU] if moves_targets else 0.0
            weights = net.all_weights(critic)
            losses[part, WEIGHT_CHECK] += net.step(critic, weights, number, learning_rate, 1.0, tau)
            for panel in range(n_panels if trains_actor else 0):
                actions = slot_rows(work, _ACTIONS, panel)
                slopes = critics.slot_pointer(work, _SLOPES + part, panel)
                values = critics.value_and_slopes(critic, replay, panel, actions, slopes)
                slot_rows(work, _VALUES + part, panel)[0] = values
        meet(team)
        if not trains_actor:
            continue

        # Train the actor. Adam treats each weight alone, so log α can be one of the actor's.
        for part in parts(team):
            for panel in half(part, n_panels):
                shares = batch.sample_weights(replay, panel)
                loss = _actor_loss(actor, panel, shares, work, alpha, hyperparameters)
                losses[part, ACTOR_LOSS] += loss
                net.backward(actor, panel)
                if learns_alpha:
                    log_probs = slot_rows(work, _LOG_PROBS, panel)[0]
                    excess = total(shares * (log_probs + hyperparameters[TARGET_ENTROPY]))
                    losses[part, ENT_COEF_LOSS] -= log_alpha * excess
                    actor.store[net.SECOND_GRADIENT if part else GRADIENT, log_alpha_index] -= (
                        excess
                    )
            net.add_gradients(actor, half(part, n_panels), part == 1)
        meet(team)
        steps = number // hyperparameters[POLICY_DELAY] + hyperparameters[ACTOR_STEPS_OFFSET]
        for part in parts(team):
            weights = net.half_of_weights(actor, part)
            net.join_gradients(actor, weights)
            losses[part, WEIGHT_CHECK] += net.step(actor, weights, steps, learning_rate, 1.0, 0.0)
        meet(team)
