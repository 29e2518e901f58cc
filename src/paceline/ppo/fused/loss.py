"""PPO's loss and its gradient with respect to the networks' outputs, for one panel.

Every loop over `lane` runs over the samples of the panel and vectorises. A lane past the end of
the minibatch has a share of 0, and so adds nothing.
"""

import math
from typing import Any

import numpy as np
from numpy import float32

from paceline.ppo.fused.activations import HALF, ONE, ZERO, clamp
from paceline.ppo.fused.elementary import exp, log
from paceline.ppo.fused.simd import PANEL, Pointer, at
from paceline.ppo.jit import helper

ILLEGAL = float32(-1e30)
"""The logit of an action that the mask forbids."""
HALF_LOG_TWO_PI = float32(0.5 * math.log(2 * math.pi))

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
    N_CONTROLS,
) = range(11)

# What it reports, as positions in a float64 vector.
POLICY_LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, VALUE_LOSS, GRAD_NORM, N_LOSSES = range(7)

# Rows of the [row, PANEL] scratch space. After SHARE come a sample's columns, in their order in
# the sample table: then the actions, and the mask. The categorical heads' own rows follow those.
(
    _LOG_PROB,
    _PULL,
    _PEAK,
    _TOTAL,
    SHARE,
    _RETURN,
    _OLD_VALUE,
    ADVANTAGE,
    _OLD_LOG_PROB,
    ACTIONS,
) = (row * PANEL for row in range(10))
TARGETS = _RETURN
N_TARGETS = 4


def scratch_size(n_columns: int, n_heads: int) -> int:
    """The floats needed for samples with `n_columns` columns beside the observation."""
    return TARGETS + (n_columns + n_heads) * PANEL


@helper
def _categorical(
    logits: Pointer,
    probabilities: Pointer,
    entropy: Pointer,
    size: int,
    choice: Pointer,
    mask: Pointer,
    scratch: Pointer,
) -> None:
    """Turn `logits` into log-probabilities, and add that of `choice` to the sample's."""
    peak, total, log_prob = at(scratch, _PEAK), at(scratch, _TOTAL), at(scratch, _LOG_PROB)
    for lane in range(PANEL):
        peak[lane], total[lane], entropy[lane] = ILLEGAL, ZERO, ZERO
    for row in range(0, size * PANEL, PANEL):
        for lane in range(PANEL):
            logit = logits[row + lane] if mask[row + lane] > ZERO else ILLEGAL
            logits[row + lane] = logit
            peak[lane] = logit if logit > peak[lane] else peak[lane]
    for row in range(0, size * PANEL, PANEL):
        for lane in range(PANEL):
            logits[row + lane] -= peak[lane]
            probabilities[row + lane] = exp(logits[row + lane])
            total[lane] += probabilities[row + lane]
    for lane in range(PANEL):
        peak[lane] = log(total[lane])
    for option in range(size):
        row = option * PANEL
        for lane in range(PANEL):
            log_p = logits[row + lane] - peak[lane]
            p = probabilities[row + lane] / total[lane]
            logits[row + lane], probabilities[row + lane] = log_p, p
            entropy[lane] -= p * log_p
            log_prob[lane] += log_p if choice[lane] == float32(option) else ZERO


@helper
def _surrogate(scratch: Pointer, clip_range: float32, losses: Any) -> None:
    """The clipped objective. Leaves its derivative by the log-probability in the _PULL row."""
    loss = kl = clipped = ZERO
    for lane in range(PANEL):
        share, advantage = scratch[SHARE + lane], scratch[ADVANTAGE + lane]
        log_ratio = scratch[_LOG_PROB + lane] - scratch[_OLD_LOG_PROB + lane]
        ratio = exp(log_ratio)
        plain = advantage * ratio
        capped = advantage * clamp(ratio, ONE - clip_range, ONE + clip_range)
        scratch[_PULL + lane] = ZERO if capped < plain else -plain * share
        loss -= (capped if capped < plain else plain) * share
        kl += (ratio - ONE - log_ratio) * share
        clipped += share if abs(ratio - ONE) > clip_range else ZERO
    losses[POLICY_LOSS] += loss
    losses[APPROX_KL] += kl
    losses[CLIP_FRACTION] += clipped


@helper
def policy_loss(
    outputs: Pointer,
    deltas: Pointer,
    heads: Any,
    n_gaussian: int,
    log_std: Pointer,
    log_std_gradient: Pointer,
    scratch: Pointer,
    controls: Any,
    losses: Any,
) -> None:
    """Write the gradient by the actor's `outputs` (logits, then means) to `deltas`."""
    n_heads, n_logits = len(heads), 0
    for head in range(n_heads):
        n_logits += heads[head]
    share, pull, log_prob = at(scratch, SHARE), at(scratch, _PULL), at(scratch, _LOG_PROB)
    choices = at(scratch, ACTIONS)
    draws = at(choices, n_heads * PANEL)
    masks = at(draws, n_gaussian * PANEL)
    entropies = at(masks, n_logits * PANEL)
    means, scores = at(outputs, n_logits * PANEL), at(deltas, n_logits * PANEL)
    ent_coef = float32(controls[ENT_COEF])

    for lane in range(PANEL):
        log_prob[lane] = ZERO
    row = np.int64(0)
    for head in range(n_heads):
        entropy, choice = at(entropies, head * PANEL), at(choices, head * PANEL)
        logits, mask = at(outputs, row), at(masks, row)
        _categorical(logits, at(deltas, row), entropy, heads[head], choice, mask, scratch)
        row += heads[head] * PANEL
    for dimension in range(n_gaussian):
        row, precision = dimension * PANEL, exp(-log_std[dimension])
        constant = log_std[dimension] + HALF_LOG_TWO_PI
        for lane in range(PANEL):
            score = (draws[row + lane] - means[row + lane]) * precision
            scores[row + lane] = score
            log_prob[lane] -= HALF * score * score + constant

    _surrogate(scratch, float32(controls[CLIP_RANGE]), losses)

    total_entropy = ZERO
    row = 0
    for head in range(n_heads):
        entropy, choice = at(entropies, head * PANEL), at(choices, head * PANEL)
        for lane in range(PANEL):
            total_entropy += entropy[lane] * share[lane]
        for option in range(heads[head]):
            for lane in range(PANEL):
                p, log_p = deltas[row + lane], outputs[row + lane]
                chosen = ONE if choice[lane] == float32(option) else ZERO
                bonus = p * (log_p + entropy[lane])
                deltas[row + lane] = pull[lane] * (chosen - p) + ent_coef * share[lane] * bonus
            row += PANEL
    for dimension in range(n_gaussian):
        row, precision = dimension * PANEL, exp(-log_std[dimension])
        spread = weight = ZERO
        for lane in range(PANEL):
            score = scores[row + lane]
            scores[row + lane] = pull[lane] * score * precision
            spread += pull[lane] * (score * score - ONE)
            weight += share[lane]
        log_std_gradient[dimension] += spread - ent_coef * weight
        total_entropy += weight * (log_std[dimension] + HALF + HALF_LOG_TWO_PI)
    losses[ENTROPY] += total_entropy


@helper
def value_loss(
    values: Pointer, deltas: Pointer, scratch: Pointer, controls: Any, losses: Any
) -> None:
    """Write the gradient by the critic's `values` to `deltas`."""
    reach, scale = float32(controls[CLIP_RANGE_VF]), float32(2 * controls[VF_COEF])
    pessimistic = controls[PESSIMISTIC_VF] > 0
    loss = ZERO
    for lane in range(PANEL):
        old, target, share = (
            scratch[_OLD_VALUE + lane],
            scratch[_RETURN + lane],
            scratch[SHARE + lane],
        )
        error, moved = values[lane] - target, values[lane] - old
        clipped_error = old + clamp(moved, -reach, reach) - target
        held = (abs(moved) > reach) & ~(pessimistic & (abs(error) > abs(clipped_error)))
        error = clipped_error if held else error
        deltas[lane] = ZERO if held else scale * error * share
        loss += error * error * share
    losses[VALUE_LOSS] += loss
