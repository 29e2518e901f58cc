"""An agent's inside: its state, and its environments while they are open."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from paceline.base.errors import InputError
from paceline.envs.layout import differences
from paceline.envs.make import EnvSource
from paceline.envs.transitions import EnvBatch, EnvInfo, Plan
from paceline.ppo.protocols import Collector
from paceline.ppo.setup import Setup, open_collector, opens_alike, resolve
from paceline.ppo.state import TrainingState
from paceline.ppo.storage import Saved
from paceline.settings.request import Request, refuse_changes
from paceline.settings.schedules import schedule_of
from paceline.settings.schema import Settings
from paceline.timing.account import Account
from paceline.timing.recorder import Recorder

if TYPE_CHECKING:
    from paceline.ppo.journal import Journal
    from paceline.ppo.loop import Trainer


def stored_name(request: Request) -> str | None:
    return None if request.env is None else EnvSource(request.env).stored_name


def require_fit(action: str, state: TrainingState, info: EnvInfo) -> None:
    refuse_changes(action, differences(state.policy.plan.spaces, info.spaces))


class Session:
    def __init__(self, request: Request, saved: Saved | None = None) -> None:
        """Open the environments, unless this only holds a saved policy."""
        self.request = request
        self.recorder = Recorder()
        self.total: int | None = None
        """The step count that the latest call of `learn` aimed at."""
        self.journal: Journal | None = None
        """Of the run folder that was written last."""
        self.eval_batch: EnvBatch | None = None
        """For `eval_every`. It stays open with the others."""
        self._collector: Collector | None = None
        self._trainer: Trainer | None = None
        if saved is not None and request.env is None:
            settings = request.settings()
            source = EnvSource.of(saved.config.env, settings)
            recipe, seed = request.recipe or "sb3", settings.seed or 0
            self.setup = Setup(recipe, settings, seed, source, saved.registered_id)
            self.state = saved.state.built_by(settings)
            return
        if request.env is None:
            raise InputError(
                "Name an environment, such as CartPole-v1, or a config file with `env:`."
            )
        with self.recorder.running(), self.closing_on_error():
            if saved is None:
                schedule_of(request.settings())  # Refuse one that cannot be found, before any work.
            info = self._open(request).info
            self.setup = resolve(request, info)
            if saved is None:
                self.state = TrainingState.initial(
                    Plan(info.spaces), self.setup.settings, self.setup.seed
                )
            else:
                require_fit("The environment does not fit the policy", saved.state, info)
                self.state = saved.state.built_by(self.setup.settings)
            self.recorder.charge("setup")

    def _open(self, request: Request) -> Collector:
        self.close()
        settings = request.settings()
        self._collector = open_collector(EnvSource.of(request.env, settings), settings, request.ray)
        return self._collector

    @property
    def is_open(self) -> bool:
        return self._collector is not None

    def collector(self) -> Collector:
        """The environments, opened again if they were closed."""
        if self.request.env is None:
            raise InputError(
                "This policy was loaded without an environment. Pass env= to PPO.load."
            )
        if self._collector is not None:
            return self._collector
        with self.closing_on_error():
            collector = self._open(self.request)
            require_fit("The environment has changed", self.state, collector.info)
            return collector

    def trainer(self, say: Callable[[str], None]) -> "Trainer":
        if self._trainer is None:
            # Loaded late: these bring Numba, which a policy that only predicts does not need.
            from paceline.ppo.learners import make_learner
            from paceline.ppo.loop import Trainer

            collector, setup = self.collector(), self.setup
            assert setup.compute is not None
            learner = make_learner(self.state, setup.settings, setup.compute, say)
            collector.load_actor(self.state.policy, setup.compute)
            self._trainer = Trainer(collector, learner, setup.settings, setup.seed, self.recorder)
        return self._trainer

    def source_for(self, env: Any, given: dict[str, Any]) -> tuple[EnvSource, Settings]:
        """How to make `env` for this policy to play in. None is a copy of its own environment."""
        own = self.setup
        env = None if env is own.source.env else env
        request = Request(env, None, None, given)
        chosen = request.loading(own.config(None), stored_name(request), False).settings()
        if env is None and "env_kwargs" not in given:
            chosen = dataclasses.replace(chosen, env_kwargs=own.settings.env_kwargs)
        return EnvSource.of(own.source.env if env is None else env, chosen), chosen

    def restart_episodes(self) -> None:
        if self._trainer is not None:
            self._trainer.restart_episodes()

    def resume(self, request: Request, saved: Saved) -> None:
        """Take over a checkpoint. `request` is ours, with the run's settings beneath it."""
        is_usable = opens_alike(request.settings(), self.setup.settings)
        info = (self.collector() if is_usable else self._open(request)).info
        was, now = saved.registered_id, info.registered_id
        if was != now:
            was, now = was or "unregistered", now or "unregistered"
            refuse_changes("Cannot resume the run", [f"the environment was {was} and is now {now}"])
        require_fit("Cannot resume the run", saved.state, info)
        self.setup = resolve(request, info)
        self.state = saved.state.built_by(self.setup.settings)
        self.request, self._trainer = request, None
        self.recorder.continue_from(saved.account or Account())

    def saved(self, *, checkpoint: bool) -> Saved:
        account = self.recorder.account if checkpoint else None
        return Saved(self.setup.config(self.total), self.state, self.setup.registered_id, account)

    def close(self) -> None:
        collector, self._collector, self._trainer = self._collector, None, None
        batch, self.eval_batch = self.eval_batch, None
        with contextlib.ExitStack() as closing:
            for each in (collector, batch):
                if each is not None:
                    closing.callback(each.close)

    @contextlib.contextmanager
    def closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise
