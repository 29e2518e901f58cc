"""What `training` needs from an algorithm. It is handed one, and never imports one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from paceline.collection.protocols import Collector
from paceline.collection.teams.protocols import TeamCollector
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.compute import Compute
from paceline.networks.spec import NetworkSpec, Shapes
from paceline.settings.common import Settings
from paceline.settings.schema import Schema
from paceline.timing.recording.recorder import Recorder
from paceline.training.replay.buffer import ReplayBuffer
from paceline.training.state import FinishedEpisodes, TrainingState
from paceline.training.team_state import RunState, TeamState

Metrics = dict[str, Any]
_Settings = TypeVar("_Settings", bound=Settings, contravariant=True)
_State = TypeVar("_State", bound=RunState, contravariant=True)


class Iteration(NamedTuple):
    """The result of one logging interval."""

    state: RunState
    metrics: Metrics
    finished: FinishedEpisodes


class Trainer(Protocol[_State]):
    """An algorithm's loop. It lasts as long as the environments stay open.

    A trainer loads its state from the `TrainingState` that it is made with, and saves it in each
    one that it yields. It never changes a state that it has yielded. An error or a signal can
    therefore strike anywhere: the trainer is then discarded, and the last state is whole.
    """

    def prepare(self, state: _State) -> None:
        """Reset the environments, unless their episodes can go on from the last call of `train`."""

    def train(
        self, state: _State, total_steps: int, on_progress: ProgressCallback
    ) -> Iterator[Iteration]:
        """Train until the run has `total_steps`, and yield once for each logging interval.

        A trainer may collect and update any number of times within an interval. The caller logs,
        evaluates and saves between intervals, and may stop after any of them. The metrics come
        from `bookkeeping.metrics_row`, with the sums of the keys that `log_info` names.
        """

    def restart_episodes(self) -> None:
        """Begin new episodes in the next interval, because someone else used the environments."""


class TrainerContext(NamedTuple):
    """What a run gives its trainer to work with."""

    collector: Collector
    compute: Compute
    seed: int
    recorder: Recorder
    notify: Callable[[str], None]
    """Shows the user a sentence."""
    cleanup: ExitStack
    """It is closed when the trainer is discarded."""
    ray: str | None = None
    """The address of the cluster that the run uses."""
    replay: ReplayBuffer | None = None
    """The replay buffer of an off-policy algorithm, which ends at the state's step count."""


class TeamContext(NamedTuple):
    """What a multi-agent run gives its trainer to work with."""

    collector: TeamCollector
    seed: int
    recorder: Recorder
    notify: Callable[[str], None]


class Algorithm(Protocol[_Settings]):
    """An algorithm: its settings, its networks for given spaces, and its trainer."""

    @property
    def schema(self) -> Schema: ...

    def network_spec(self, plan: SpacePlan, settings: _Settings) -> NetworkSpec:
        """The networks that a policy holds, for these spaces."""

    def select_compute(self, plan: SpacePlan, spec: NetworkSpec, settings: _Settings) -> Compute:
        """Refuse a run that cannot work on this machine, and choose what the run computes on."""

    def make_trainer(
        self, state: TrainingState, settings: _Settings, context: TrainerContext
    ) -> Trainer[TrainingState]: ...

    def trainer_state_shapes(self, weight_shapes: Shapes) -> Shapes:
        """The shapes of the `TrainerState`'s arrays, for a policy with weights of these shapes."""


@runtime_checkable
class MultiAgentAlgorithm(Algorithm[_Settings], Protocol):
    """An algorithm that also trains many agents. Its settings are `MultiAgentSettings`."""

    def select_compute(
        self, plan: SpacePlan, spec: NetworkSpec, settings: _Settings, n_agents: int = 1
    ) -> Compute:
        """`n_agents` is the number of agents in each environment that share this policy."""

    def make_team_trainer(
        self, state: TeamState, settings: _Settings, context: TeamContext
    ) -> Trainer[TeamState]: ...


@runtime_checkable
class OneBehaviorAlgorithm(Algorithm[_Settings], Protocol):
    """An algorithm whose one policy can learn from all the agents of a Unity game.

    The collector in its trainer's context is then a `TeamCollector`.
    """

    def check_for_one_behavior(self, settings: _Settings) -> None:
        """Raise for settings that work only with a single agent."""
