"""Evaluation and numbered policies, every so many steps of training."""

import contextlib
import random
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from paceline.base.errors import InputError
from paceline.envs.batch import open_batch
from paceline.envs.transitions import EnvBatch, Pulse
from paceline.ppo import evaluation
from paceline.ppo.session import Session, require_fit
from paceline.ppo.storage import Saved, read_saved, write_saved
from paceline.runs.folder import RunFolder
from paceline.settings.references import is_not_repeatable
from paceline.settings.schema import Settings, to_plain
from paceline.timing.spans import span


class Milestones:
    """For one call of `learn`, up to `total` steps."""

    def __init__(self, session: Session, folder: RunFolder | None, total: int) -> None:
        self._session, self._folder, self._total = session, folder, total
        self._settings, self._steps = session.setup.settings, session.state.steps
        self._best: float | None = None
        if self._settings.save_every and folder is None:
            warnings.warn("save_every does nothing without out=, a run folder.", stacklevel=6)
        self.has_written = False
        """Whether the latest iteration left a policy, for a checkpoint to catch up with."""
        if self._settings.eval_every:
            self._batch()  # So that a wrong eval_env is refused now.
            if folder is not None and folder.best.exists():
                self._best = self._score_to_beat(read_saved(folder.best))

    def _score_to_beat(self, best: Saved) -> float | None:
        """None if the file is not of this run, or was judged in another way."""
        then, now = to_plain(Settings(**best.config.settings)), to_plain(self._settings)
        is_alike = all(then[name] == now[name] for name in ("eval_env", "eval_episodes"))
        return (
            best.eval_return if is_alike and self._steps and then["seed"] == now["seed"] else None
        )

    def _batch(self) -> EnvBatch:
        session, index, given = self._session, self._settings.n_envs, self._settings.eval_env
        if session.eval_batch is None:
            if is_not_repeatable(given):
                raise InputError(
                    f"eval_env could not be stored: {given}. Pass eval_env= or --eval-env again."
                )
            with _global_generators_apart():
                batch = open_batch(session.source_for(given, {})[0], range(index, index + 1))
            session.eval_batch = batch
            if batch.info.cores & session.collector().info.cores:
                raise InputError(
                    "eval_every needs an environment of its own, and would get the one that is "
                    "training. Pass eval_env= another, or give PPO an id."
                )
            require_fit("eval_env does not fit the policy", session.state, batch.info)
        return session.eval_batch

    def reach(self, pulse: Pulse) -> dict[str, Any]:
        """Do what is due after an iteration, and return its metrics."""
        before, self._steps = self._steps, self._session.state.steps
        eval_every, save_every = self._settings.eval_every, self._settings.save_every
        self.has_written = False
        if self._folder and save_every and before // save_every < self._steps // save_every:
            self.has_written = True
            write_saved(self._folder.numbered(self._steps), self._session.saved(checkpoint=False))
        if eval_every and (
            before // eval_every < self._steps // eval_every or self._steps >= self._total
        ):
            with span("evaluation"):
                metrics = self._evaluate(pulse)
            self._session.recorder.charge("other")
            return metrics
        return {}

    def _evaluate(self, pulse: Pulse) -> dict[str, Any]:
        """Always from the same seed, so that the scores differ only by the policy."""
        session, settings = self._session, self._settings
        batch, cap = self._batch(), evaluation.cap_of(settings)
        # An Atari policy that takes only its likeliest action can stall for the whole game.
        playing = (settings.eval_episodes, session.setup.source.is_atari, 0, cap)
        with _global_generators_apart():
            result = evaluation.evaluate(session.state.policy, batch, *playing, lambda _: pulse(0))
        if self._folder and (self._best is None or result.mean_return > self._best):
            self._best, self.has_written = result.mean_return, True
            saved = session.saved(checkpoint=False)._replace(eval_return=self._best)
            write_saved(self._folder.best, saved)
        names = ("mean_return", "std_return", "mean_length", "success_rate")
        return {f"eval_{k}": v for k in names if (v := getattr(result, k)) is not None}


@contextlib.contextmanager
def _global_generators_apart() -> Iterator[None]:
    """An environment may draw from them. They are seeded for the block, and then put back."""
    torch = sys.modules.get("torch")
    kept = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()  # noqa: NPY002
    try:
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        if torch is not None:
            torch.default_generator.manual_seed(0)
        yield
    finally:
        random.setstate(kept[0])
        np.random.set_state(kept[1])  # noqa: NPY002
        if torch is not None:
            torch.set_rng_state(kept[2])
