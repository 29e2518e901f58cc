"""PPO's loss and its gradient with respect to the networks' outputs, for one panel.

Each `Row` has a lane for each sample. A lane past the end of the minibatch has a share of 0, and
so adds nothing.
"""

import math
from typing import Any

from paceline.ppo.fused.functions import clamp, exp, log
from paceline.ppo.fused.simd import (
    PANEL,
    Pointer,
    Row,
    Rows,
    filled,
    rows_at,
    total,
    variable,
    where,
)
from paceline.ppo.jit import helper

ILLEGAL = -1e30
"""The logit of an action that the mask forbids."""
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

# What the loss needs to know, as positions in a float64 vector.
(
    LEARNING_RATE,
    CLIP_RANGE,
    CLIP_RANGE_VF,  # Infinite for no clipping.
    PESSIMISTIC_VF,
    NORMALIZE_ADVANTAGE,
    ENT_COEF,
    VF_COEF,
    MAX_GRAD_NORM,
    MAX_KL,
    ADAM_STEPS,
    GRADIENT_SCALE,
    N_CONTROLS,
) = range(12)

# What it reports, as positions in a float64 vector.
POLICY_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, VALUE_LOSS, GRAD_NORM = range(6)
ACTOR_SQUARES, CRITIC_SQUARES, N_LOSSES = range(6, 9)  # Of each network's gradient.

# The rows of `targets`: each sample's share of the minibatch, then the columns of the sample table
# that follow the observation. From ACTIONS on come the choices, the samples and the mask.
SHARE, RETURN, OLD_VALUE, ADVANTAGE, OLD_LOG_PROB, ACTIONS = range(6)


def targets_size(n_columns: int) -> int:
    """The floats of `targets`, for samples with `n_columns` columns beside the observation."""
    return (RETURN + n_columns) * PANEL


@helper
def _softmax(logits: Rows, probabilities: Rows, mask: Rows, size: int, choice: Row) -> Row:
    """Turn `logits` into log-probabilities in place, and return that of `choice`."""
    peak = filled(ILLEGAL)
    for option in range(size):
        logit = logits[option] = where(mask[option] > 0.0, logits[option], ILLEGAL)
        peak = where(logit > peak, logit, peak)
    mass = filled(0.0)
    for option in range(size):
        logits[option] -= peak
        probabilities[option] = exp(logits[option])
        mass += probabilities[option]
    log_mass, log_prob = log(mass), filled(0.0)
    for option in range(size):
        logits[option] -= log_mass
        probabilities[option] /= mass
        log_prob = where(choice == option, logits[option], log_prob)
    return log_prob


@helper
def _surrogate(log_prob: Row, targets: Rows, clip_range: float, losses: Any) -> Row:
    """Add up the clipped objective, and return its derivative by the log-probability."""
    share, advantage = targets[SHARE], targets[ADVANTAGE]
    log_ratio = log_prob - targets[OLD_LOG_PROB]
    ratio = exp(log_ratio)
    held = clamp(ratio, 1 - clip_range, 1 + clip_range)
    plain, capped = advantage * ratio, advantage * held
    losses[POLICY_LOSS] -= total(where(capped < plain, capped, plain) * share)
    losses[APPROX_KL] += total((ratio - 1.0 - log_ratio) * share)
    losses[CLIP_FRACTION] += total(where(held == ratio, 0.0, share))
    return where(capped < plain, 0.0, 0.0 - plain * share)


@helper
def policy_loss(
    outputs: Rows,
    deltas: Rows,
    targets: Rows,
    heads: Any,
    n_gaussian: int,
    log_std: Pointer,
    log_std_gradient: Pointer,
    controls: Any,
    losses: Any,
) -> None:
    """Write the gradient by the actor's `outputs` (logits, then means) to `deltas`."""
    choices, draws = rows_at(targets, ACTIONS), rows_at(targets, ACTIONS + len(heads))
    masks, share = rows_at(draws, n_gaussian), targets[SHARE]

    log_prob, first = filled(0.0), variable(0)
    for head in range(len(heads)):
        logits, mask = rows_at(outputs, first), rows_at(masks, first)
        log_prob += _softmax(logits, rows_at(deltas, first), mask, heads[head], choices[head])
        first += heads[head]
    means, scores = rows_at(outputs, first), rows_at(deltas, first)
    for dimension in range(n_gaussian):
        precision = math.exp(-log_std[dimension])
        score = scores[dimension] = (draws[dimension] - means[dimension]) * precision
        log_prob -= 0.5 * score * score + (log_std[dimension] + HALF_LOG_TWO_PI)

    pull = _surrogate(log_prob, targets, controls[CLIP_RANGE], losses)
    bonus, entropy = share * controls[ENT_COEF], filled(0.0)

    first = variable(0)
    for head in range(len(heads)):
        log_p, p = rows_at(outputs, first), rows_at(deltas, first)
        head_entropy = filled(0.0)
        for option in range(heads[head]):
            head_entropy -= p[option] * log_p[option]
        for option in range(heads[head]):
            by_choice = where(choices[head] == option, 1.0, 0.0) - p[option]
            by_entropy = p[option] * (log_p[option] + head_entropy)
            deltas[first + option] = pull * by_choice + bonus * by_entropy
        entropy += head_entropy
        first += heads[head]
    for dimension in range(n_gaussian):
        score = scores[dimension]
        scores[dimension] = pull * score * math.exp(-log_std[dimension])
        log_std_gradient[dimension] += total(pull * (score * score - 1.0) - bonus)
        entropy += log_std[dimension] + 0.5 + HALF_LOG_TWO_PI
    losses[ENTROPY] += total(entropy * share)


@helper
def value_loss(values: Rows, deltas: Rows, targets: Rows, controls: Any, losses: Any) -> None:
    """Write the gradient by the critic's `values` to `deltas`."""
    moved, error = values[0] - targets[OLD_VALUE], values[0] - targets[RETURN]
    allowed = clamp(moved, -controls[CLIP_RANGE_VF], controls[CLIP_RANGE_VF])
    chosen = where(allowed == moved, error, targets[OLD_VALUE] + allowed - targets[RETURN])
    slope = where(allowed == moved, error, 0.0)  # A clipped value does not move.
    if controls[PESSIMISTIC_VF] > 0:
        is_worse = error * error > chosen * chosen
        chosen, slope = where(is_worse, error, chosen), where(is_worse, error, slope)
    deltas[0] = slope * targets[SHARE] * (2 * controls[VF_COEF])
    losses[VALUE_LOSS] += total(chosen * chosen * targets[SHARE])
