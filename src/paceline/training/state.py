"""Everything that training carries from one iteration to the next."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paceline.envs.stepping.infos import FAILED, SUCCEEDED, UNREPORTED
from paceline.networks.normalizer import Moments
from paceline.networks.policy import Policy
from paceline.networks.spec import Weights
from paceline.runs.episodes import RETURN_WINDOW, Episode, EpisodeOfAgent

_IS_SUCCESS = {UNREPORTED: None, FAILED: False, SUCCEEDED: True}


class FinishedEpisodes(NamedTuple):
    """The episodes that ended in an iteration, in order. Each array has an entry for each."""

    steps: NDArray[np.int64]
    """The run's step count at which each episode ended."""
    envs: NDArray[np.int64]
    returns: NDArray[np.float64]
    lengths: NDArray[np.float64]
    successes: NDArray[np.uint8]
    owners: Sequence[tuple[str, str]] = ()
    """In a multi-agent run, the names of each episode's agent and of its policy."""

    def records(self) -> Iterator[Episode]:
        columns = (
            self.steps.tolist(),
            self.envs.tolist(),
            self.returns.tolist(),
            self.lengths.astype(np.int64).tolist(),
            [_IS_SUCCESS[each] for each in self.successes.tolist()],
        )
        if not len(self.owners):
            return map(Episode, *columns)
        return (
            EpisodeOfAgent(*values, agent=agent, policy=policy)
            for (agent, policy), *values in zip(self.owners, *columns, strict=True)
        )


@dataclass(frozen=True)
class EpisodeStatistics:
    """How many episodes have finished, and the raw returns and lengths of the last 100."""

    count: int = 0
    returns: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()
    successes: tuple[bool, ...] = ()
    """The `is_success` of the last 100 episodes that reported one."""

    def including(self, finished: FinishedEpisodes) -> "EpisodeStatistics":
        reported = finished.successes[finished.successes != UNREPORTED]
        return EpisodeStatistics(
            self.count + len(finished.returns),
            _latest(self.returns, finished.returns),
            _latest(self.lengths, finished.lengths),
            _latest(self.successes, reported == SUCCEEDED),
        )

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.returns) if self.returns else None

    @property
    def mean_length(self) -> float | None:
        return statistics.fmean(self.lengths) if self.lengths else None


def _latest(earlier: tuple[Any, ...], new: NDArray[Any]) -> tuple[Any, ...]:
    return (*earlier, *new[-RETURN_WINDOW:].tolist())[-RETURN_WINDOW:]


class AdaptedRate(NamedTuple):
    """A learning rate that training has changed."""

    start: float
    """The setting `learning_rate`, from which it began."""
    current: float


class TrainerState(NamedTuple):
    """What a trainer needs beside the policy in order to go on. Only checkpoints store it."""

    adam_steps: int
    arrays: Weights
    """Each name begins with one of `TRAINER_PREFIXES`, which tells it from the policy's weights."""
    counters: Mapping[str, int] = {}
    """Whatever else the trainer counts over the whole run."""
    adapted_rate: AdaptedRate | None = None


TRAINER_PREFIXES = ("adam.", "trainer.")
TARGET_PREFIX = "trainer.target."
"""A target network's weights are stored under their network's names, with this prefix."""


@dataclass(frozen=True, eq=False)
class TrainingState:
    """It is never changed in place. Whatever stops an iteration, the state before it is whole."""

    policy: Policy
    trainer_state: TrainerState | None = None
    """It is None before the first update."""
    return_moments: Moments | None = None
    """The moments of the discounted return, by whose standard deviation rewards are divided."""
    steps: int = 0
    iteration: int = 0
    episodes: EpisodeStatistics = EpisodeStatistics()
    is_masked: bool = False
    """Whether a mask has ever forbidden an action, so that an exported policy must take masks."""

    def downloaded(self) -> "TrainingState":
        """The same state in plain arrays. A learner may have left some on its device."""
        if isinstance(self.policy.weights, dict):
            return self
        saved = self.trainer_state
        return replace(
            self,
            policy=replace(self.policy, weights=dict(self.policy.weights)),
            trainer_state=None if saved is None else saved._replace(arrays=dict(saved.arrays)),
        )
