"""What a trainer asks of a collector of many agents' experience.

A step of an environment holds a decision of each agent that acts in it. A decision becomes a sample
once its reward is known, which is at that agent's next decision or at the end of its episode.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from paceline.envs.agents.grouping import Grouping, GroupKey
from paceline.envs.agents.statistics import Statistics
from paceline.envs.spaces.layout import Spaces
from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.stepping.infos import InfoSums
from paceline.envs.stepping.transitions import EnvInfo, ProgressCallback
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.timing.recording.recorder import Recorder

CONTINUES, TERMINATES, MEETS_TIME_LIMIT, OUTLASTS_ROLLOUT = range(4)
"""What follows a sample. After the last two, its return is bootstrapped from a next observation."""


class Team(NamedTuple):
    """The policies of all the groups of agents, frozen at one moment of training."""

    grouping: Grouping
    policies: Mapping[GroupKey, Policy]
    policy_for_newcomer: Callable[[GroupKey, Spaces], Policy]
    """Makes the first policy of a group that appears late. It gives the same one in any process."""

    def stream_of(self, key: GroupKey) -> int:
        """The number of a group's random generators. The first group has a single agent's."""
        return 0 if key == next(iter(self.policies), key) else key.number


class Experience(NamedTuple):
    """The n samples of one group, in the order of their steps and then of their environments."""

    observed: FlatObservation
    masks: NDArray[np.bool_]
    actions: Floats
    log_probs: Floats
    hidden_states: Floats
    values: Floats
    """The critic's values. Only a network that acts in PyTorch fills these and `next_values`."""
    rewards: NDArray[np.float64]
    steps: NDArray[np.int64]
    """The step of its environment in which each decision was made."""
    trajectories: NDArray[np.int64]
    """A number for each agent's episode. They grow with the environment's index."""
    lengths: NDArray[np.int64]
    """The number of decisions in that episode, up to and including this one."""
    endings: NDArray[np.int64]
    """What follows each sample, such as `CONTINUES`."""
    next_observed: FlatObservation
    """The next observation of each sample that bootstraps, in the order of those samples."""
    next_values: Floats

    @property
    def bootstraps(self) -> NDArray[np.bool_]:
        return self.endings >= MEETS_TIME_LIMIT


class AgentEpisode(NamedTuple):
    """One agent's finished episode."""

    row: int
    """The step of the rollout in which it ended."""
    env: int
    number: int
    """The number of episodes that the environment had played before."""
    trajectory: int
    agent: str
    group: GroupKey
    total_reward: float
    length: int
    success: int


class TeamRollout(NamedTuple):
    decisions: NDArray[np.int64]
    """The number of decisions in each step, over all environments."""
    experiences: dict[GroupKey, Experience]
    """The samples of each group that learns, and that has any."""
    episodes: list[AgentEpisode]
    newcomers: dict[GroupKey, Spaces]
    """The groups that the request's team lacked."""
    sums: list[InfoSums]
    statistics: list[Statistics]
    """What each environment reported of itself."""


class TeamRequest(NamedTuple):
    """What a collector is to collect next. The fields that `RolloutRequest` has mean the same."""

    team: Team
    seed: int
    iteration: int
    rows: int
    """The number of steps that each environment is to take."""
    is_first: bool
    log_info: list[str]
    acts_at_random: bool = False
    """Whether an off-policy algorithm's actions are uniform, as they are before it learns."""


class TeamCollector(Protocol):
    """Owns multi-agent environments, in this process or in workers. It mirrors `Collector`."""

    info: EnvInfo

    def load_actor(self, team: Team, compute: Compute) -> None: ...

    def start(self, team: Team, seed: int, iteration: int) -> int:
        """Begin new episodes, and return the number of decisions that the first step will hold."""

    def request(self, request: TeamRequest) -> None: ...

    def receive(self, recorder: Recorder, on_progress: ProgressCallback) -> TeamRollout: ...

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]: ...

    def close(self) -> None: ...
