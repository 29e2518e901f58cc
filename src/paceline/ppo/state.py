"""Everything that training carries from one iteration to the next."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.envs.infos import FAILED, SUCCEEDED, UNTOLD
from paceline.envs.transitions import Plan
from paceline.ppo.network import Architecture
from paceline.ppo.normalizer import Moments
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Adam
from paceline.ppo.streams import Purpose, stream
from paceline.runs.episodes import WINDOW, Episode
from paceline.settings.schema import Settings


class Ended(NamedTuple):
    """The episodes that ended in a rollout, in order."""

    steps: NDArray[np.int64]
    """The run's, as each did."""
    envs: NDArray[np.int64]
    returns: NDArray[np.float64]
    lengths: NDArray[np.float64]
    successes: NDArray[np.uint8]

    def records(self) -> Iterator[Episode]:
        flags = map({UNTOLD: None, FAILED: False, SUCCEEDED: True}.get, self.successes.tolist())
        columns = (self.steps, self.envs, self.returns, self.lengths.astype(np.int64))
        return map(Episode, *(each.tolist() for each in columns), flags)


@dataclass(frozen=True)
class Episodes:
    """How many episodes have finished, and the raw returns and lengths of the last 100."""

    count: int = 0
    returns: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()
    successes: tuple[bool, ...] = ()
    """Of the last 100 that told."""

    def including(self, ended: Ended) -> "Episodes":
        def latest(earlier: tuple[Any, ...], new: NDArray[Any]) -> tuple[Any, ...]:
            return (*earlier, *new[-WINDOW:].tolist())[-WINDOW:]

        return Episodes(
            self.count + len(ended.returns),
            latest(self.returns, ended.returns),
            latest(self.lengths, ended.lengths),
            latest(self.successes, ended.successes[ended.successes != UNTOLD] == SUCCEEDED),
        )

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.returns) if self.returns else None

    @property
    def mean_length(self) -> float | None:
        return statistics.fmean(self.lengths) if self.lengths else None


@dataclass(frozen=True, eq=False)
class TrainingState:
    """Never changed in place. Whatever stops an iteration, the state before it is whole."""

    policy: Policy
    adam: Adam | None = None
    return_moments: Moments | None = None
    """Of the discounted return, by whose deviation rewards are divided."""
    steps: int = 0
    iteration: int = 0
    episodes: Episodes = Episodes()
    is_masked: bool = False
    """Whether a mask has ever forbidden an action, so that an exported policy must take one."""

    @classmethod
    def initial(cls, plan: Plan, settings: Settings, seed: int) -> "TrainingState":
        architecture = Architecture.of(plan, settings)
        rng = stream(seed, Purpose.WEIGHTS)
        if architecture.body is None:
            weights = architecture.initial_weights(settings, rng)
        else:
            from paceline.ppo.torch.network import initial_weights

            weights = initial_weights(plan, architecture, settings, rng)
        normalizer = Moments.empty(plan.observations.size) if settings.normalize_obs else None
        return cls(Policy(plan, architecture, weights, normalizer))

    def built_by(self, settings: Settings) -> "TrainingState":
        """A saved state, with the encoder that the user has passed again."""
        architecture = Architecture.of(self.policy.plan, settings)
        return replace(self, policy=replace(self.policy, architecture=architecture))
