"""PPO's loss, written out: `torch.distributions` would cost more than the networks do."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from paceline.settings.schedules import Rates
from paceline.settings.schema import Settings

_ILLEGAL = -1e30
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Targets(NamedTuple):
    """What n samples ask of the networks."""

    returns: Tensor
    values: Tensor
    advantages: Tensor
    log_probs: Tensor
    choices: Tensor  # [n, K, 1], int64
    draws: Tensor  # [n, D]
    illegal: Tensor  # [n, K, widest], or [n, 0, 0] if every option exists and is legal


class Heads:
    """The K categorical heads side by side, padded to the widest, so that they take one softmax."""

    def __init__(self, sizes: tuple[int, ...], device: torch.device) -> None:
        self.count, self.n_logits = len(sizes), sum(sizes)
        options, limits = np.arange(max(sizes, default=0)), np.array(sizes, np.int64)[:, None]
        self._exists = options < limits
        self._columns = np.cumsum(limits, 0) - limits + np.minimum(options, limits - 1)
        self._picks = None if self._exists.all() else torch.from_numpy(self._columns).to(device)

    def illegal(self, masks: np.ndarray) -> np.ndarray:
        if self._picks is None and masks.all():
            return np.zeros((len(masks), 0, 0), bool)
        return ~(masks[:, self._columns] & self._exists)  # type: ignore[no-any-return]

    def score(self, logits: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
        """The [n] log-probabilities of the choices, and the mean entropy."""
        padded = (
            logits.unflatten(1, (self.count, -1)) if self._picks is None else logits[:, self._picks]
        )
        if targets.illegal.shape[1]:
            padded = padded.masked_fill(targets.illegal, _ILLEGAL)
        log_p = padded.log_softmax(2)
        entropy = (log_p.exp() * log_p).sum() / -len(logits)
        return log_p.gather(2, targets.choices).sum((1, 2)), entropy


def _gaussian_score(means: Tensor, log_std: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    log_scale = log_std.sum() + len(log_std) * _HALF_LOG_TWO_PI
    squares = ((draws - means) / log_std.exp()).square().sum(1)
    return -0.5 * squares - log_scale, log_scale + 0.5 * len(log_std)


def _score(
    outputs: Tensor, log_std: Tensor, heads: Heads, targets: Targets
) -> tuple[Tensor, Tensor]:
    if not len(log_std):
        return heads.score(outputs, targets)
    if not heads.count:
        return _gaussian_score(outputs, log_std, targets.draws)
    logits, means = outputs.split([heads.n_logits, len(log_std)], 1)
    discrete, continuous = (
        heads.score(logits, targets),
        _gaussian_score(means, log_std, targets.draws),
    )
    return discrete[0] + continuous[0], discrete[1] + continuous[1]


def _value_loss(values: Tensor, targets: Targets, clip: float | None, pessimistic: bool) -> Tensor:
    if clip is None:
        return torch.nn.functional.mse_loss(values, targets.returns)
    held = targets.values + (values - targets.values).clamp(-clip, clip)
    errors = (held - targets.returns).square()
    if pessimistic:
        errors = errors.maximum((values - targets.returns).square())
    return errors.mean()


def ppo_loss(
    outputs: Tensor,
    values: Tensor,
    log_std: Tensor,
    heads: Heads,
    targets: Targets,
    rates: Rates,
    settings: Settings,
) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss to minimise, and its metrics."""
    log_probs, entropy = _score(outputs, log_std, heads, targets)
    advantages = targets.advantages
    if settings.normalize_advantage and len(advantages) > 1:
        std, mean = torch.std_mean(advantages)
        advantages = (advantages - mean) / (std + 1e-8)
    log_ratio = log_probs - targets.log_probs
    ratio = log_ratio.exp()
    held = ratio.clamp(1 - rates.clip_range, 1 + rates.clip_range)
    policy_loss = -torch.minimum(advantages * ratio, advantages * held).mean()
    value_loss = _value_loss(values, targets, rates.clip_range_vf, settings.vf_clip_loss == "max")
    loss = policy_loss.add(value_loss, alpha=settings.vf_coef)
    if rates.ent_coef:
        loss = loss.sub(entropy, alpha=rates.ent_coef)
    with torch.no_grad():
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": (ratio - 1 - log_ratio).mean(),
            "clip_fraction": (held != ratio).mean(dtype=ratio.dtype),
        }
