"""What an agent keeps between calls: its training state, and its environments while open."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from paceline.base.closing import close_each
from paceline.base.errors import InputError
from paceline.collection.opening import AnyCollector, open_collector
from paceline.collection.protocols import Collector
from paceline.collection.seeding import fresh_seed
from paceline.collection.teams.protocols import TeamCollector
from paceline.envs.batch import AnyBatch
from paceline.envs.make import EnvSource
from paceline.runs.folder import RunFolder
from paceline.settings.common import Settings
from paceline.settings.config import Config
from paceline.settings.multi_agent import ANY_OTHER, MultiAgentSettings
from paceline.settings.off_policy import OffPolicySettings
from paceline.settings.recipes import PLAIN_RECIPE
from paceline.settings.request import DEFAULT_STEPS, Request, refuse_changes
from paceline.timing.account import Account
from paceline.timing.recording.recorder import Recorder
from paceline.training.algorithm import (
    Algorithm,
    MultiAgentAlgorithm,
    TeamContext,
    Trainer,
    TrainerContext,
)
from paceline.training.curriculum import Lessons, send_parameters
from paceline.training.replay.buffer import ReplayBuffer
from paceline.training.replay.files import ReplayFiles
from paceline.training.replay.segments import StoredReplay
from paceline.training.resolve import ResolvedRequest, open_the_same_envs, resolve
from paceline.training.starting import continued_state, new_state, require_fit, with_specs_of
from paceline.training.state import TrainingState
from paceline.training.storage.files import Saved
from paceline.training.team_state import RunState, TeamState
from paceline.training.teams.new_policies import PolicyMaker
from paceline.training.teams.one_behavior import as_team, behaviors_in

if TYPE_CHECKING:
    from paceline.training.output.run_writer import RunWriter


def stored_name(request: Request) -> str | None:
    """The name that a file would give the request's environment."""
    return None if request.env is None else EnvSource(request.env).stored_name


class Session:
    def __init__(
        self,
        algorithm: Algorithm[Any],
        request: Request,
        saved: Saved | None = None,
        to_reread: Collection[str] = (),
    ) -> None:
        """Open the environments, unless the session is only to hold a saved policy.

        `to_reread` are the keys of `fixed` that the user gave anew for `saved`.
        """
        self._define_members(algorithm, request)
        self.lessons: Lessons = {} if saved is None else saved.lessons
        if request.env is not None:
            with self.recorder.running(), self.closing_on_error():
                self._start_with_envs(saved, to_reread)
                self.recorder.charge("setup")
        elif saved is not None:
            self._start_without_envs(saved)
        else:
            raise InputError(
                "Name an environment, such as CartPole-v1, or a config file with `env:`. A Unity "
                "game is unity:BUILD or unity:editor."
            )

    @classmethod
    def closed(
        cls,
        algorithm: Algorithm[Any],
        request: Request,
        resolved: ResolvedRequest,
        state: RunState,
        lessons: Lessons,
    ) -> "Session":
        """A session in this state, which opens its environments only when it needs them."""
        session = cls.__new__(cls)
        session._define_members(algorithm, request)
        session.resolved = resolved
        session.lessons = lessons
        session._drawn_seed = resolved.seed
        session.state = with_specs_of(algorithm, resolved.settings, state)
        return session

    def _define_members(self, algorithm: Algorithm[Any], request: Request) -> None:
        self.algorithm = algorithm
        self.request = request
        self.resolved: ResolvedRequest
        self.state: RunState
        self.recorder = Recorder()
        self.total_steps: int | None = None
        """The step count that the latest call of `learn` aimed at."""
        self._drawn_seed = fresh_seed()
        """The run's seed, unless one is given. A Unity player needs it before the rest is known."""
        self.run_writer: RunWriter | None = None
        """The writer of the run folder that was written last."""
        self.eval_batch: AnyBatch | None = None
        """The environment for `eval_every`. It stays open as long as the others do."""
        self._collector: AnyCollector | None = None
        self._replay: ReplayBuffer | None = None
        self._replay_files: ReplayFiles | None = None
        self._trainer: Trainer[Any] | None = None
        self._trainer_cleanup = contextlib.ExitStack()

    def _start_with_envs(self, saved: Saved | None, to_reread: Collection[str]) -> None:
        if saved is None:
            self.request.settings().check()
        info = self._open(self.request).info
        self.resolved = resolve(self.algorithm, self.request, info, self._drawn_seed)
        run = (self.algorithm, self.settings, self.resolved.seed, info)
        if saved is None:
            self.state = new_state(*run)
        else:
            action = "The environment does not fit the policy"
            self.state = continued_state(action, saved.state, *run, to_reread)

    def _start_without_envs(self, saved: Saved) -> None:
        settings = self.request.settings()
        self.resolved = ResolvedRequest(
            recipe=self.request.recipe or PLAIN_RECIPE,
            settings=settings,
            seed=settings.seed or 0,
            source=EnvSource.of(saved.config.env, settings),
            registered_id=saved.registered_id,
        )
        self.state = with_specs_of(self.algorithm, settings, saved.state)

    def _open(self, request: Request) -> AnyCollector:
        self.close()
        settings = request.settings()
        if settings.seed is None:
            settings = dataclasses.replace(settings, seed=self._drawn_seed)
        self._collector = open_collector(EnvSource.of(request.env, settings), settings, request.ray)
        return self._collector

    @property
    def settings(self) -> Settings:
        return self.resolved.settings

    @property
    def source(self) -> EnvSource:
        return self.resolved.source

    @property
    def is_open(self) -> bool:
        return self._collector is not None

    def collector(self) -> AnyCollector:
        """The environments, which are opened again if they were closed."""
        if self.request.env is None:
            agent = self.algorithm.schema.class_name
            raise InputError(
                "This policy was loaded without an environment, or copied from an agent whose "
                f"environment was already made. Pass env= to {agent}.load."
            )
        if self._collector is not None:
            return self._collector
        with self.closing_on_error():
            collector = self._open(self.request)
            require_fit("The environment has changed", self.state, collector.info)
            return collector

    def trainer(self, notify: Callable[[str], None]) -> Trainer[Any]:
        """The trainer, which is made anew from the state whenever the environments were closed."""
        if self._trainer is None:
            self.send_parameters()
            if isinstance(self.state, TeamState):
                self._trainer = self._new_team_trainer(self.state, notify)
            else:
                self._trainer = self._new_trainer(self.state, notify)
        return self._trainer

    def default_steps(self) -> int:
        """The budget if the user gives none. A game's is the sum of its behaviours' `max_steps`."""
        budgets, roster = self.request.behavior_steps, self.collector().info.roster
        if budgets is None or roster is None:
            return self.request.steps or DEFAULT_STEPS
        of_any_other = budgets.get(ANY_OTHER, 0)
        total = sum(budgets.get(behavior, of_any_other) for behavior in behaviors_in(roster))
        return total or self.request.steps or DEFAULT_STEPS

    def send_parameters(self) -> None:
        """Give the training environments the `env_parameters` of the current lessons."""
        send_parameters(self.collector(), self.settings, self.lessons)

    def _new_trainer(self, state: TrainingState, notify: Callable[[str], None]) -> Trainer[Any]:
        collector = cast(Collector, self.collector())
        compute = self.resolved.compute
        assert compute is not None
        seed, replay = self.resolved.seed, self._replay_buffer()
        cleanup, ray = self._trainer_cleanup, self.request.ray
        context = TrainerContext(
            collector, compute, seed, self.recorder, notify, cleanup, ray, replay
        )
        trainer = self.algorithm.make_trainer(state, self.settings, context)
        roster = collector.info.roster
        if roster is None:
            collector.load_actor(state.policy, compute)
        else:
            team = as_team(state.policy, behaviors_in(roster)[0])
            cast(TeamCollector, collector).load_actor(team, compute)
        return trainer

    def _new_team_trainer(self, state: TeamState, notify: Callable[[str], None]) -> Trainer[Any]:
        collector = cast(TeamCollector, self.collector())
        algorithm, compute, seed = self.algorithm, self.resolved.compute, self.resolved.seed
        assert isinstance(algorithm, MultiAgentAlgorithm)
        assert isinstance(self.settings, MultiAgentSettings)
        assert compute is not None
        context = TeamContext(collector, seed, self.recorder, notify)
        trainer = algorithm.make_team_trainer(state, self.settings, context)
        maker = PolicyMaker.of(algorithm, self.settings, state.grouping, seed)
        collector.load_actor(maker.team(state), compute)
        return trainer

    def _replay_buffer(self) -> ReplayBuffer | None:
        """The buffer outlives trainers. A discarded one may have added steps past the state's."""
        if not isinstance(self.settings, OffPolicySettings):
            return None
        if self._replay is None:
            assert isinstance(self.state, TrainingState)
            plan = self.state.policy.plan
            self._replay = ReplayBuffer(plan, self.settings.buffer_size, self.state.steps)
        self._replay.rewind(self.state.steps)
        return self._replay

    def copy_of_transitions(self) -> NDArray[np.float32] | None:
        buffer = self._replay
        if buffer is None:
            return None
        chunks = buffer.chunks(buffer.first, self.state.steps, buffer.capacity)
        return np.concatenate([buffer.records[:0], *(buffer.records[rows] for _, rows in chunks)])

    def restore_transitions(self, records: NDArray[np.float32]) -> None:
        buffer = self._replay_buffer()
        assert buffer is not None
        buffer.prepend(records)
        buffer.link()

    def has_lost_its_replay_buffer(self) -> bool:
        """Whether the agent has taken steps, and yet its replay buffer holds none of them."""
        return self._replay is not None and self.state.steps > 0 and not self._replay.size

    def replay_files(self, folder: RunFolder) -> ReplayFiles | None:
        """What keeps the replay buffer in `folder`, if the algorithm has one."""
        buffer = self._replay_buffer()
        if buffer is None:
            return None
        if self._replay_files is None or not self._replay_files.are_in(folder):
            assert isinstance(self.settings, OffPolicySettings)
            self._replay_files = ReplayFiles(folder, buffer, self.settings.save_replay_buffer)
        return self._replay_files

    def source_for(self, env: Any, given: dict[str, Any]) -> tuple[EnvSource, Settings]:
        """How to make `env` for this policy to play in. None means a copy of its own."""
        if env is self.source.env:
            env = None
        request = Request(self.algorithm.schema, env, given)
        request = request.loading(self._config(), stored_name(request), is_instance=False)
        settings = request.settings()
        if env is None and "env_kwargs" not in given:
            settings = dataclasses.replace(settings, env_kwargs=self.settings.env_kwargs)
        return EnvSource.of(self.source.env if env is None else env, settings), settings

    def restart_episodes(self) -> None:
        if self._trainer is not None:
            self._trainer.restart_episodes()

    def resume(self, request: Request, checkpoint: Saved, folder: RunFolder) -> None:
        """Go on from `folder`'s checkpoint. `request` is ours, with the run's settings added."""
        can_keep_envs = open_the_same_envs(request.settings(), self.settings)
        info = (self.collector() if can_keep_envs else self._open(request)).info
        if checkpoint.registered_id != info.registered_id:
            was = checkpoint.registered_id or "unregistered"
            now = info.registered_id or "unregistered"
            refuse_changes("Cannot resume the run", [f"the environment was {was} and is now {now}"])
        require_fit("Cannot resume the run", checkpoint.state, info)
        resolved = resolve(self.algorithm, request, info, self._drawn_seed)
        run = (self.algorithm, resolved.settings, resolved.seed, info)
        self.state = continued_state("Cannot resume the run", checkpoint.state, *run)
        self.resolved = resolved
        self.request = request
        self.lessons = checkpoint.lessons
        self._trainer = None
        self._trainer_cleanup.close()
        self._replay = None
        self._replay_files = None
        self.run_writer = None  # Its folder holds a state that this session no longer has.
        self.recorder.continue_from(checkpoint.account or Account())
        if checkpoint.replay is not None:
            files = self.replay_files(folder)
            if files is not None:
                self._load_replay(files, checkpoint.replay)

    def _load_replay(self, files: ReplayFiles, stored: StoredReplay) -> None:
        try:
            files.load(stored)
        except BaseException:  # A buffer that is half loaded lacks its links.
            self._replay = None
            self._replay_files = None
            raise

    def saved(self, *, checkpoint: bool) -> Saved:
        """What a checkpoint or a policy file would hold now."""
        account = self.recorder.account if checkpoint else None
        registered_id = self.resolved.registered_id
        return Saved(self._config(), self.state, registered_id, account, lessons=self.lessons)

    def _config(self) -> Config:
        schema = self.algorithm.schema
        return Config(
            schema,
            env=self.source.stored_name,
            steps=self.total_steps,
            recipe=self.resolved.recipe,
            settings={name: getattr(self.settings, name) for name in schema.fields},
            is_from_run=True,
        )

    def close(self) -> None:
        """Close the environments, and drop the trainer."""
        open_envs = [envs for envs in (self._collector, self.eval_batch) if envs is not None]
        self._collector = None
        self._trainer = None
        self.eval_batch = None
        with self._trainer_cleanup:
            close_each(open_envs)

    @contextlib.contextmanager
    def closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise


def loaded_session(
    algorithm: Algorithm[Any], saved: Saved, env: Any, settings: dict[str, Any]
) -> Session:
    """A session for a saved policy, with its settings except for those given."""
    given = algorithm.schema.parse(settings)
    if "fixed" in given and env is None:
        raise InputError(
            "fixed is for training, so it needs env= too. To evaluate against other opponents, "
            "use evaluate(fixed=...)."
        )
    request = Request(algorithm.schema, env, given)
    request = request.loading(saved.config, stored_name(request), EnvSource(env).is_instance)
    return Session(algorithm, request, saved, to_reread=given.get("fixed", ()))
