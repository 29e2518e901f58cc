"""What an update's losses come to. An epoch has a row for each minibatch, of `LOSSES`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import NonFiniteError
from paceline.ppo.protocols import LOSSES

_WATCHED = {
    "value_loss": "value loss",
    "policy_loss": "policy loss",
    "grad_norm": "loss's gradient",
}


def mean_losses(epochs: Sequence[NDArray[np.float64]]) -> dict[str, float]:
    means = dict(zip(LOSSES, np.concatenate(epochs).mean(axis=0).tolist(), strict=True))
    last_kl = epochs[-1][:, LOSSES.index("approx_kl")]
    return {**means, "approx_kl": float(last_kl.mean())}  # As SB3 reports it.


def last_losses(epochs: Sequence[NDArray[np.float64]]) -> dict[str, float]:
    return dict(zip(LOSSES, epochs[-1][-1].tolist(), strict=True))


def require_finite(epoch: NDArray[np.float64]) -> None:
    """Name the first loss that is not."""
    for row in epoch[~np.isfinite(epoch).all(axis=1)]:
        for name, words in _WATCHED.items():
            if not np.isfinite(loss := row[LOSSES.index(name)]):
                raise NonFiniteError(f"the {words} is {loss}")
