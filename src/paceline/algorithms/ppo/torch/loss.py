"""PPO's loss in PyTorch. It is written out, since `torch.distributions` costs more than the MLPs.

    loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))  -  ent_coef H  +  vf_coef mean((V - R)²)

with the probability ratio r, the advantage A, the mean entropy H, the value V and the return R. See
equations 7 and 9 of Schulman et al. (2017), "Proximal policy optimization algorithms".
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues

_ILLEGAL_LOGIT = -1e30
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Targets(NamedTuple):
    """What the loss needs to know of n samples, beside the networks' outputs."""

    returns: Tensor  # [n]
    values: Tensor  # [n], as they were in the rollout
    advantages: Tensor  # [n]
    log_probs: Tensor  # [n], as they were in the rollout
    choices: Tensor  # [n, K, 1], int64
    gaussian_samples: Tensor  # [n, D]
    illegal: Tensor  # [n, K, most options], or [n, 0, 0] if every option exists and is legal


class Categoricals:
    """The K categorical distributions, padded to the same size so that they share one softmax."""

    def __init__(self, sizes: tuple[int, ...], device: torch.device) -> None:
        self.count = len(sizes)
        self.n_logits = sum(sizes)
        options = np.arange(max(sizes, default=0))
        size_column = np.array(sizes, np.int64)[:, None]
        first_logits = np.cumsum(size_column, 0) - size_column
        # Both are [K, most options]. Padding repeats a distribution's last logit, and is masked.
        self._exists = options < size_column
        self._columns = first_logits + np.minimum(options, size_column - 1)
        self._needs_padding = not self._exists.all()
        self._columns_on_device = torch.from_numpy(self._columns).to(device)

    def illegal(self, masks: np.ndarray) -> np.ndarray:
        """Turn [n, n_logits] masks into `Targets.illegal`."""
        if not self._needs_padding and masks.all():
            return np.zeros((len(masks), 0, 0), bool)
        return ~(masks[:, self._columns] & self._exists)  # type: ignore[no-any-return]

    def log_probs_and_entropy(self, logits: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        if self._needs_padding:
            padded = logits[:, self._columns_on_device]
        else:
            padded = logits.unflatten(1, (self.count, -1))
        if targets.illegal.shape[1]:
            padded = padded.masked_fill(targets.illegal, _ILLEGAL_LOGIT)
        log_p = padded.log_softmax(2)
        entropy = (log_p.exp() * log_p).sum() / -len(logits)
        return log_p.gather(2, targets.choices).sum((1, 2)), entropy


def _gaussian_log_probs_and_entropy(
    means: Tensor, log_std: Tensor, samples: Tensor
) -> tuple[Tensor, Tensor]:
    log_normalizer = log_std.sum() + len(log_std) * _HALF_LOG_TWO_PI
    squares = ((samples - means) / log_std.exp()).square().sum(1)
    return -0.5 * squares - log_normalizer, log_normalizer + 0.5 * len(log_std)


def _log_probs_and_entropy(
    outputs: Tensor, log_std: Tensor, categoricals: Categoricals, targets: Targets
) -> tuple[Tensor, Tensor]:
    """Return the [n] log-probabilities of the samples' actions, and the policy's mean entropy."""
    if not len(log_std):
        return categoricals.log_probs_and_entropy(outputs, targets)
    if not categoricals.count:
        return _gaussian_log_probs_and_entropy(outputs, log_std, targets.gaussian_samples)
    logits, means = outputs.split([categoricals.n_logits, len(log_std)], 1)
    discrete_log_probs, discrete_entropy = categoricals.log_probs_and_entropy(logits, targets)
    log_probs, entropy = _gaussian_log_probs_and_entropy(means, log_std, targets.gaussian_samples)
    return discrete_log_probs + log_probs, discrete_entropy + entropy


def _value_loss(
    values: Tensor, targets: Targets, clip_range: float | None, takes_larger_error: bool
) -> Tensor:
    if clip_range is None:
        return torch.nn.functional.mse_loss(values, targets.returns)
    clipped_values = targets.values + (values - targets.values).clamp(-clip_range, clip_range)
    errors = (clipped_values - targets.returns).square()
    if takes_larger_error:
        errors = errors.maximum((values - targets.returns).square())
    return errors.mean()


def standardized(advantages: Tensor) -> Tensor:
    if len(advantages) == 1:
        return advantages
    std, mean = torch.std_mean(advantages)
    return (advantages - mean) / (std + 1e-8)


def ppo_loss(
    outputs: Tensor,
    values: Tensor,
    log_std: Tensor,
    categoricals: Categoricals,
    targets: Targets,
    scheduled: ScheduledValues,
    settings: PPOSettings,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss to minimise, and its metrics. The advantages are taken as they are."""
    log_probs, entropy = _log_probs_and_entropy(outputs, log_std, categoricals, targets)
    advantages = targets.advantages
    log_ratio = log_probs - targets.log_probs
    ratio = log_ratio.exp()
    clipped_ratio = ratio.clamp(1 - scheduled.clip_range, 1 + scheduled.clip_range)
    policy_loss = -torch.minimum(advantages * ratio, advantages * clipped_ratio).mean()
    takes_larger_error = settings.vf_clip_loss == "max"
    value_loss = _value_loss(values, targets, scheduled.clip_range_vf, takes_larger_error)
    loss = policy_loss.add(value_loss, alpha=settings.vf_coef)
    if scheduled.ent_coef:
        loss = loss.sub(entropy, alpha=scheduled.ent_coef)
    with torch.no_grad():
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": (ratio - 1 - log_ratio).mean(),
            "clip_fraction": (clipped_ratio != ratio).mean(dtype=ratio.dtype),
        }
