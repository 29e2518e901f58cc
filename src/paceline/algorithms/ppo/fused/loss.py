"""PPO's loss, and its gradient with respect to the networks' outputs, for one panel of samples.

The loss is the mean over the minibatch of

    -min(r A, clip(r, 1 - ε, 1 + ε) A)  -  ent_coef H  +  vf_coef (V - R)²

with the probability ratio r = exp(log π(a) - old log π(a)), the advantage A, the policy's entropy
H, the value V and the return R. See equations 7 and 9 of Schulman et al. (2017), "Proximal policy
optimization algorithms". Tests hold the gradients here to PyTorch's autograd.

Each `Row` has a lane for each sample. A sample's weight in the mean is 1 / the minibatch's size. A
lane past the end of the minibatch has a weight of 0, and so adds nothing.
"""

import math
from typing import Any

from paceline.kernels.functions import HALF_LOG_TWO_PI, clamp, exp, log
from paceline.kernels.jit import helper
from paceline.kernels.simd import (
    PANEL,
    Pointer,
    Row,
    Rows,
    filled,
    non_literal,
    rows_at,
    total,
    where,
)

_ILLEGAL_LOGIT = -1e30
"""The logit of an option that the mask forbids."""

# The indices of `hyperparameters`, a float64 vector. The update itself writes the last two.
(
    LEARNING_RATE,
    CLIP_RANGE,
    CLIP_RANGE_VF,  # It is infinite for no clipping.
    TAKES_LARGER_VALUE_ERROR,
    NORMALIZE_ADVANTAGE,
    ENT_COEF,
    VF_COEF,
    MAX_GRAD_NORM,
    MAX_KL,
    ADAM_EPSILON,
    ADAM_STEPS,
    GRADIENT_SCALE,
    N_HYPERPARAMETERS,
) = range(13)

# The indices of `losses`, a float64 vector of a minibatch's results.
(
    POLICY_LOSS,
    ENTROPY,
    APPROX_KL,
    CLIP_FRACTION,
    VALUE_LOSS,
    GRAD_NORM,
    ACTOR_SQUARED_NORM,
    CRITIC_SQUARED_NORM,
    N_LOSSES,
) = range(9)

# The rows of `targets`: each sample's weight, and then the columns that follow the observation in
# the table of samples. From ACTIONS on come the categorical choices, the Gaussian's samples and
# the mask.
SAMPLE_WEIGHT, RETURN, OLD_VALUE, ADVANTAGE, OLD_LOG_PROB, ACTIONS = range(6)


def targets_size(n_columns: int) -> int:
    """The number of floats in `targets`, if samples have `n_columns` beside the observation."""
    return (RETURN + n_columns) * PANEL


@helper
def _log_softmax(logits: Rows, probabilities: Rows, mask: Rows, size: int, choice: Row) -> Row:
    """Turn `logits` into log-probabilities in place, fill `probabilities`, return log p(choice)."""
    largest = filled(_ILLEGAL_LOGIT)
    for option in range(size):
        logit = logits[option] = where(mask[option] > 0.0, logits[option], _ILLEGAL_LOGIT)
        largest = where(logit > largest, logit, largest)
    normalizer = filled(0.0)
    for option in range(size):
        logits[option] -= largest
        probabilities[option] = exp(logits[option])
        normalizer += probabilities[option]
    log_normalizer = log(normalizer)
    log_prob = filled(0.0)
    for option in range(size):
        logits[option] -= log_normalizer
        probabilities[option] /= normalizer
        log_prob = where(choice == option, logits[option], log_prob)
    return log_prob


@helper
def _clipped_surrogate(log_prob: Row, targets: Rows, clip_range: float, losses: Any) -> Row:
    """Add the policy loss to `losses`, and return the loss's derivative by log π(a).

    Since ∂r/∂log π = r, that is -r A times the sample's weight, or 0 where the clipped term is the
    smaller. The KL divergence is estimated as r - 1 - log r, as in SB3.
    """
    weight, advantage = targets[SAMPLE_WEIGHT], targets[ADVANTAGE]
    log_ratio = log_prob - targets[OLD_LOG_PROB]
    ratio = exp(log_ratio)
    clipped_ratio = clamp(ratio, 1 - clip_range, 1 + clip_range)
    unclipped, clipped = advantage * ratio, advantage * clipped_ratio
    losses[POLICY_LOSS] -= total(where(clipped < unclipped, clipped, unclipped) * weight)
    losses[APPROX_KL] += total((ratio - 1.0 - log_ratio) * weight)
    losses[CLIP_FRACTION] += total(where(clipped_ratio == ratio, 0.0, weight))
    return where(clipped < unclipped, 0.0, 0.0 - unclipped * weight)


@helper
def policy_loss(
    outputs: Rows,
    deltas: Rows,
    targets: Rows,
    categorical_sizes: Any,
    n_gaussian: int,
    log_std: Pointer,
    log_std_gradient: Pointer,
    hyperparameters: Any,
    losses: Any,
) -> None:
    """Write the loss's gradient by the actor's `outputs` (logits, then means) to `deltas`.

    With g = ∂loss/∂log π(a) and c = ent_coef times the sample's weight, the chain rule gives

        ∂loss/∂x = g ∂log π(a)/∂x - c ∂H/∂x

    For a categorical distribution with the logits l, the probabilities p and the choice a:

        ∂log π/∂l[i] = 1{i = a} - p[i]          ∂H/∂l[i] = -p[i] (log p[i] + H)

    For a Gaussian dimension with the sample a and z = (a - μ) / σ:

        log π = -z²/2 - log σ - log(2π)/2       H = log σ + 1/2 + log(2π)/2
        ∂log π/∂μ = z / σ                       ∂H/∂μ = 0
        ∂log π/∂log σ = z² - 1                  ∂H/∂log σ = 1

    The first pass leaves log p in `outputs`, and p and z in `deltas`, for the second to read.
    """
    n_categorical = len(categorical_sizes)
    choices = rows_at(targets, ACTIONS)
    samples = rows_at(targets, ACTIONS + n_categorical)
    masks = rows_at(samples, n_gaussian)
    weight = targets[SAMPLE_WEIGHT]

    log_prob = filled(0.0)
    first = non_literal(0)
    for index in range(n_categorical):
        size = categorical_sizes[index]
        logits, mask = rows_at(outputs, first), rows_at(masks, first)
        log_prob += _log_softmax(logits, rows_at(deltas, first), mask, size, choices[index])
        first += size
    means, mean_deltas = rows_at(outputs, first), rows_at(deltas, first)
    for dimension in range(n_gaussian):
        inverse_std = math.exp(-log_std[dimension])
        z = mean_deltas[dimension] = (samples[dimension] - means[dimension]) * inverse_std
        log_prob -= 0.5 * z * z + (log_std[dimension] + HALF_LOG_TWO_PI)

    g = _clipped_surrogate(log_prob, targets, hyperparameters[CLIP_RANGE], losses)
    c = weight * hyperparameters[ENT_COEF]

    entropy = filled(0.0)
    first = non_literal(0)
    for index in range(n_categorical):
        size = categorical_sizes[index]
        log_p, p = rows_at(outputs, first), rows_at(deltas, first)
        own_entropy = filled(0.0)
        for option in range(size):
            own_entropy -= p[option] * log_p[option]
        for option in range(size):
            log_prob_slope = where(choices[index] == option, 1.0, 0.0) - p[option]
            negative_entropy_slope = p[option] * (log_p[option] + own_entropy)
            deltas[first + option] = g * log_prob_slope + c * negative_entropy_slope
        entropy += own_entropy
        first += size
    for dimension in range(n_gaussian):
        z = mean_deltas[dimension]
        mean_deltas[dimension] = g * z * math.exp(-log_std[dimension])
        log_std_gradient[dimension] += total(g * (z * z - 1.0) - c)
        entropy += log_std[dimension] + 0.5 + HALF_LOG_TWO_PI
    losses[ENTROPY] += total(entropy * weight)


@helper
def value_loss(
    values: Rows, deltas: Rows, targets: Rows, hyperparameters: Any, losses: Any
) -> None:
    """Write the loss's gradient by the critic's `values` to `deltas`.

    The error is e = old V + clip(V - old V, -clip_range_vf, clip_range_vf) - R, or with
    `vf_clip_loss=max` whichever of that and V - R is larger in size. Then ∂e²/∂V = 2e, except that
    it is 0 where e is that of a clipped value.
    """
    clip_range = hyperparameters[CLIP_RANGE_VF]
    change = values[0] - targets[OLD_VALUE]
    unclipped_error = values[0] - targets[RETURN]
    clipped_change = clamp(change, -clip_range, clip_range)
    is_within = clipped_change == change
    error = where(is_within, unclipped_error, targets[OLD_VALUE] + clipped_change - targets[RETURN])
    half_slope = where(is_within, unclipped_error, 0.0)
    if hyperparameters[TAKES_LARGER_VALUE_ERROR] > 0:
        is_larger = unclipped_error * unclipped_error > error * error
        error = where(is_larger, unclipped_error, error)
        half_slope = where(is_larger, unclipped_error, half_slope)
    deltas[0] = half_slope * targets[SAMPLE_WEIGHT] * (2 * hyperparameters[VF_COEF])
    losses[VALUE_LOSS] += total(error * error * targets[SAMPLE_WEIGHT])
