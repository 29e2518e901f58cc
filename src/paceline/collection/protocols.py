"""What a trainer asks of a collector, and a collector of an actor.

In the shapes here, a rollout has T rows of steps from N environments, and an action has K
categorical choices and D continuous dimensions.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from paceline.envs.spaces.actions import EnvActions
from paceline.envs.stepping.transitions import EnvInfo, ProgressCallback, Transitions
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.timing.recording.recorder import Recorder


class ValueEstimates(NamedTuple):
    """The critic's values for a rollout."""

    values: Floats
    """[T, N]: the value of the state in which each step was taken."""
    next_values: NDArray[np.float64]
    """[T, N]: the value of the state that each step led to."""
    hidden_states: Floats
    """[T, N, hidden_state_size]: the LSTMs' states before each step."""


@dataclass
class Rollout:
    """T rows of experience from N environments."""

    transitions: Transitions
    actions: Floats
    """[T, N, K + D]: each categorical choice, and then each dimension's sample before clipping.

    An off-policy actor gives the dimensions as they were taken, scaled to the range -1 to 1.
    """
    log_probs: Floats
    """[T, N]: the log-probability of each action under the policy that took it."""
    value_estimates: ValueEstimates | None = None
    """It is None if the actor leaves the values to the learner."""


class Exploration(NamedTuple):
    """How an off-policy actor departs from its policy."""

    random_rates: Floats
    """[T]: the probability that an environment takes a uniformly random action, in each row."""
    noise_decay: float
    noise_scale: float
    """Continuous actions get the noise x ← noise_decay x + noise_scale z, for a normal z."""


OnPause = Callable[[Rollout, int], Floats]
"""Learns from a rollout that is filled up to a row, and returns the actor's weights, flat."""


class RolloutRequest(NamedTuple):
    """What a collector is to collect next."""

    policy: Policy
    seed: int
    iteration: int
    """With `seed`, this determines the noise of the actions."""
    rows: int
    max_steps: int
    """No new row is begun after this many steps over all environments."""
    is_first: bool
    """Whether it is the first of a call to `learn`. Workers do not count the time before it."""
    log_info: list[str]
    """The keys of `info` to sum."""
    exploration: Exploration | None = None
    """It is None for an on-policy algorithm."""
    pauses: range = range(0)
    """The rows before which an off-policy algorithm learns, and the actor gets new weights."""
    overlap: bool = False
    """Whether workers go on during a pause, with the weights from before it."""


class Actor(Protocol):
    """Samples actions from a copy of the policy. No environment's result depends on another's."""

    def reset(self) -> None:
        """Clear any hidden state, because new episodes begin."""

    def acting(
        self, request: RolloutRequest, rollout: Rollout, env_actions: EnvActions
    ) -> AbstractContextManager[Callable[[int], int]]:
        """Give `act(row)`, which fills that row's actions and log-probabilities, and `env_actions`.

        Unless the request has an `exploration`, the rollout's actions arrive holding noise: uniform
        for the choices, and standard normal for the dimensions. `act` returns 0, or 1 + the index
        of an environment that has a non-finite observation, no legal action or a non-finite action.
        """

    def add_value_estimates(self, rollout: Rollout) -> Rollout:
        """Return the rollout that was just acted on, with its values if this actor knows them."""


@runtime_checkable
class OffPolicyActor(Actor, Protocol):
    """An actor whose weights change within a rollout."""

    weights: Floats
    """The flat weights that it acts with, which the collector overwrites."""


class Collector(Protocol):
    """Owns the environments, in this process or in workers."""

    info: EnvInfo

    def load_actor(self, policy: Policy, compute: Compute) -> None:
        """Get ready to act with policies of this one's spec. Workers act on one CPU thread each."""

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        """Drop any request, and begin new episodes. `steps` is each environment's count so far."""

    def request(self, request: RolloutRequest) -> None:
        """Ask for the next rollout. Workers begin on it at once."""

    def receive(
        self, recorder: Recorder, on_progress: ProgressCallback, on_pause: OnPause | None = None
    ) -> Rollout:
        """Return the rollout that was asked for, and call `on_pause` at each of its pauses."""

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method of each environment, between rollouts."""

    def close(self) -> None: ...
