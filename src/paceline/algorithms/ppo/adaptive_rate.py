"""The learning rate of `lr_schedule=adaptive`, which aims at a KL divergence for each update.

The factors and the bounds are those of rsl_rl (Rudin et al., 2022, "Learning to walk in minutes
using massively parallel deep reinforcement learning"). It adapts the rate after each minibatch, and
we do after each update, from the mean divergence in its last epoch.
"""

from paceline.training.state import AdaptedRate, TrainerState

_FACTOR = 1.5
_TOLERANCE = 2.0
_LOWEST, _HIGHEST = 1e-5, 1e-2


def current_rate(start: float, state: TrainerState | None) -> float:
    """The rate of the next update. It begins again if the setting `learning_rate` has changed."""
    adapted = None if state is None else state.adapted_rate
    return adapted.current if adapted is not None and adapted.start == start else start


def adapt(start: float, rate: float, kl: float, desired_kl: float) -> AdaptedRate:
    """Return the rate that follows an update with `rate`, which moved the policy by `kl`."""
    if kl > _TOLERANCE * desired_kl:
        rate = max(rate / _FACTOR, min(_LOWEST, start))
    elif kl < desired_kl / _TOLERANCE:
        rate = min(rate * _FACTOR, max(_HIGHEST, start))
    return AdaptedRate(start, rate)
