"""What the training loop needs from an actor, a learner and a collector."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from paceline.envs.actions import Controls
from paceline.envs.transitions import EnvInfo, Pulse, Transitions
from paceline.ppo.compute import Compute
from paceline.ppo.network import Floats, Weights
from paceline.ppo.policy import Policy
from paceline.settings.schedules import Rates
from paceline.timing.recorder import Recorder

LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")


class Appraisal(NamedTuple):
    """The critic's view of a rollout."""

    values: Floats  # [T, N]
    next_values: NDArray[np.float64]
    """[T, N]: of the state that each step led to."""
    memories: Floats
    """[T, N, memory_size]: what the LSTMs brought to each step."""


@dataclass
class Rollout:
    """T rows of experience from N environments."""

    transitions: Transitions
    actions: Floats
    """[T, N, K + D]: each head's choice, then each dimension's sample before clipping."""
    log_probs: Floats  # [T, N]
    appraisal: Appraisal | None = None
    """None if that is left to the learner."""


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
    memories: Floats  # [n, memory_size]
    episodes: NDArray[np.int64]
    """[n], with memory: a label for each episode. Its samples are in order of time."""


class Adam(NamedTuple):
    first_moments: Weights
    second_moments: Weights
    steps: int


class Update(NamedTuple):
    weights: Weights
    adam: Adam
    losses: dict[str, float]
    """Under the names in `LOSSES`."""
    last_losses: dict[str, float]
    """Those of the last minibatch alone."""
    minibatch_s: list[float]


class Actor(Protocol):
    """Samples actions from a copy of the policy. No environment's result depends on another."""

    def forget(self) -> None:
        """Clear any memory: new episodes begin."""

    def acting(
        self, policy: Policy, rollout: Rollout, controls: Controls
    ) -> AbstractContextManager[Callable[[int], int]]:
        """Give `act(row)`, which fills that row's actions and log-probabilities, and `controls`.

        The actions arrive holding noise: uniform for heads, and normal for dimensions. `act`
        returns 0, or 1 + the index of an environment with a non-finite observation, no legal
        action or a non-finite action.
        """

    def appraise(self, rollout: Rollout) -> Rollout:
        """Complete the rows that were just acted on, if this actor knows their values."""


class Learner(Protocol):
    """Holds the weights that are being trained, and their optimiser."""

    def values(self, inputs: Floats) -> Floats:
        """An MLP critic's [n] values of [n, size] inputs."""

    def update(self, batch: Batch, rates: Rates, rng: np.random.Generator, pulse: Pulse) -> Update:
        """Run every epoch over `batch`. Raises `NonFiniteError` if the loss is not finite."""


class Order(NamedTuple):
    """A request for a rollout."""

    policy: Policy
    seed: int
    iteration: int
    rows: int
    max_steps: int
    follows_on: bool
    """False for the first order of a call to `learn`: the time before it was not spent waiting."""
    log_info: list[str]


class Collector(Protocol):
    """Owns the environments, in this process or in workers."""

    info: EnvInfo

    def load_actor(self, policy: Policy, compute: Compute) -> None:
        """Get ready to act with policies like this one. Workers act on one CPU thread each."""

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        """Drop any order, and begin new episodes. `steps` is each environment's count so far."""

    def request(self, order: Order) -> None:
        """Ask for the next rollout. Workers begin on it at once."""

    def receive(self, recorder: Recorder, pulse: Pulse) -> Rollout:
        """Return the rollout that was asked for."""

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method of each environment, between rollouts."""

    def close(self) -> None: ...
