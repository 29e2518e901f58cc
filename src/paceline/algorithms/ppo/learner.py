"""What the trainer asks of a learner, which runs PPO's epochs on one back end."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from paceline.algorithms.ppo.settings import ScheduledValues
from paceline.base.errors import NonFiniteError
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.adam import AdamState
from paceline.networks.spec import Floats, Weights

ADAM_EPSILON = 1e-5
"""The value that SB3 and the original implementation use for PPO."""
KL_MARGIN = 1.5
"""An update stops once the approximate KL exceeds `target_kl` by this factor, as in SB3."""
LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")

EpochLosses = NDArray[np.float64]
"""An epoch's losses, with a row for each minibatch and a column for each of `LOSSES`."""

# If several losses are not finite, the first of these is the likeliest cause.
_LOSSES_IN_MESSAGES = {
    "value_loss": "value loss",
    "policy_loss": "policy loss",
    "grad_norm": "loss's gradient",
}


class Batch(NamedTuple):
    """The n valid samples of a rollout, ready to learn from."""

    inputs: Floats  # [n, size], normalised
    returns: Floats  # [n]
    values: Floats  # [n]
    advantages: Floats  # [n]
    log_probs: Floats  # [n]
    actions: Floats  # [n, K + D]
    masks: NDArray[np.bool_]  # [n, n_logits]
    pixels: NDArray[np.uint8]  # [n, n_pixels]
    hidden_states: Floats  # [n, hidden_state_size]
    episodes: NDArray[np.int64]
    """With an LSTM, [n] numbers that tell episodes apart. Each episode's samples are in order."""

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return cls._make(np.concatenate(field) for field in zip(*batches, strict=True))


class Update(NamedTuple):
    """The result of all the epochs over one batch."""

    weights: Weights
    largest_weights: dict[str, float]
    """The largest absolute value in each array that is trained."""
    adam: AdamState
    losses: dict[str, float]
    """The means over the minibatches, under the names in `LOSSES`."""
    last_losses: dict[str, float]
    """The losses of the last minibatch alone."""
    minibatch_s: list[float]

    @classmethod
    def of(
        cls,
        weights: Weights,
        largest_weights: dict[str, float],
        adam: AdamState,
        epochs: Sequence[EpochLosses],
        minibatch_s: list[float],
    ) -> "Update":
        means = dict(zip(LOSSES, np.concatenate(epochs).mean(axis=0).tolist(), strict=True))
        # SB3 reports the approximate KL of the last epoch alone.
        means["approx_kl"] = float(epochs[-1][:, LOSSES.index("approx_kl")].mean())
        last = dict(zip(LOSSES, epochs[-1][-1].tolist(), strict=True))
        return cls(weights, largest_weights, adam, means, last, minibatch_s)


class Learner(Protocol):
    """Holds the weights that are being trained, and their optimiser."""

    def values(self, inputs: Floats) -> Floats:
        """Return an MLP critic's [n] values of [n, size] inputs."""

    def update(
        self,
        batch: Batch,
        scheduled: ScheduledValues,
        rng: np.random.Generator,
        on_progress: ProgressCallback,
    ) -> Update:
        """Run every epoch over `batch`. Raises `NonFiniteError` if the loss is not finite."""

    def close(self) -> None:
        """End any processes that it started."""


def require_finite(epoch: EpochLosses) -> None:
    """Raise for the first minibatch whose loss or gradient is not finite, and name which it is."""
    columns = [LOSSES.index(name) for name in _LOSSES_IN_MESSAGES]
    losses = epoch[:, columns]
    faults = np.argwhere(~np.isfinite(losses))
    if len(faults):
        minibatch, column = faults[0]
        name = list(_LOSSES_IN_MESSAGES.values())[column]
        raise NonFiniteError(f"the {name} is {losses[minibatch, column]}")
