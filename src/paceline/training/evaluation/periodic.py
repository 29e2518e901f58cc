"""What `eval_every` and `save_every` do between the iterations of a run."""

import collections
import contextlib
import random
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.base.errors import InputError
from paceline.base.warnings import warn
from paceline.envs.batch import AnyBatch, open_batch
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.runs.folder import RunFolder
from paceline.runs.metrics import policy_metric, read_rows
from paceline.settings.fields import to_plain
from paceline.settings.references import is_not_repeatable
from paceline.timing.spans import span
from paceline.training.algorithm import Metrics
from paceline.training.curriculum import send_parameters
from paceline.training.evaluation.evaluator import Evaluator
from paceline.training.evaluation.team_playing import TeamEvaluation
from paceline.training.output.run_writer import RunWriter
from paceline.training.session import Session
from paceline.training.storage.files import Saved, read_saved


class PeriodicTasks:
    """Evaluates and saves numbered policies, during one call of `learn` up to `total_steps`."""

    def __init__(self, session: Session, folder: RunFolder | None, total_steps: int) -> None:
        self._session = session
        self._total_steps = total_steps
        self._settings = session.settings
        self._best_return: float | None = None
        self._eval_fixed: dict[str, str] = getattr(self._settings, "eval_fixed", {})
        if self._settings.save_every and folder is None:
            warn("save_every does nothing without out=, a run folder.")
        if self._eval_fixed and not self._settings.eval_every:
            warn("eval_fixed does nothing without eval_every.")
        if self._settings.eval_every:
            # This refuses a wrong eval_env before training begins.
            batch = self._eval_batch()
            _, of_eval_env = session.source_for(self._settings.eval_env, {})
            send_parameters(batch, of_eval_env, session.lessons)
            self._evaluator = Evaluator(
                "eval_env does not fit the policy",
                session.algorithm,
                replace(self._settings, env_parameters=of_eval_env.env_parameters),
                session.state,
                batch.info,
                self._eval_fixed,
            )
            if folder is not None and folder.best.exists():
                self._best_return = self._return_to_beat(read_saved(folder.best, session.algorithm))

    def save_if_due(self, steps_before: int, writer: RunWriter | None) -> None:
        """Call this after each iteration, with the step count from before it."""
        session = self._session
        steps = session.state.steps
        if writer is not None and _has_passed(self._settings.save_every, steps_before, steps):
            writer.save_policy(writer.folder.policy_at(steps), session.saved(checkpoint=False))

    def evaluate_if_due(
        self, steps_before: int, writer: RunWriter | None, on_progress: ProgressCallback
    ) -> Metrics:
        """Call this after each iteration too. It returns the metrics of any evaluation."""
        if not _is_evaluation_due(self._session, steps_before, self._total_steps):
            return {}
        return self.evaluate(writer, on_progress)

    def evaluate(self, writer: RunWriter | None, on_progress: ProgressCallback) -> Metrics:
        with span("evaluation"):
            metrics = self._evaluate(writer, on_progress)
        self._session.recorder.charge("other")
        return metrics

    def _return_to_beat(self, best: Saved) -> float | None:
        """The saved best return, unless it is from another run or was measured in another way."""
        then, now = to_plain(best.config.all_settings()), to_plain(self._settings)
        is_comparable = all(
            then.get(name) == now.get(name)
            for name in ("eval_env", "eval_episodes", "eval_fixed", "seed")
        )
        return best.eval_return if is_comparable and self._session.state.steps > 0 else None

    def _eval_batch(self) -> AnyBatch:
        session = self._session
        if session.eval_batch is not None:
            return session.eval_batch
        eval_env = self._settings.eval_env
        if is_not_repeatable(eval_env):
            raise InputError(
                f"eval_env could not be stored: {eval_env}. Pass eval_env= or --eval-env again."
            )
        index = self._settings.n_envs
        with _isolated_global_generators():
            source, _ = session.source_for(eval_env, {})
            batch = session.eval_batch = open_batch(source, range(index, index + 1))
        if batch.info.identities & session.collector().info.identities:
            agent = session.algorithm.schema.class_name
            raise InputError(
                "eval_every needs an environment of its own, and would get the one that is "
                f"training. Pass eval_env= another, or give {agent} an id."
            )
        return batch

    def _evaluate(self, writer: RunWriter | None, on_progress: ProgressCallback) -> Metrics:
        """Every evaluation starts from the same seed, so that scores differ only by the policy."""
        session = self._session
        batch = self._eval_batch()
        with _isolated_global_generators():
            result = self._evaluator.evaluate(
                session.state,
                session.lessons,
                batch,
                self._settings.eval_episodes,
                # An Atari policy that takes only its likeliest action can stall for a whole game.
                stochastic=session.source.is_atari,
                seed=0,
                on_progress=lambda _: on_progress(0),
            )
        is_best = self._best_return is None or result.mean_return > self._best_return
        if writer is not None and is_best:
            self._best_return = result.mean_return
            saved = session.saved(checkpoint=False)._replace(eval_return=result.mean_return)
            writer.save_policy(writer.folder.best, saved)
        metrics = {
            "eval_mean_return": result.mean_return,
            "eval_std_return": result.std_return,
            "eval_mean_length": result.mean_length,
        }
        if result.success_rate is not None:
            metrics["eval_success_rate"] = result.success_rate
        if isinstance(result, TeamEvaluation) and len(result.policies) > 1:
            for name, own in result.policies.items():
                metrics[policy_metric(name, "eval_mean_return")] = own.mean_return
        return metrics


def row_that_lacks_its_evaluation(
    session: Session, folder: RunFolder, total_steps: int
) -> Metrics | None:
    """The last iteration's metrics, if a signal or an error cut short the evaluation after it."""
    if not session.settings.eval_every:
        return None
    steps = session.state.steps
    rows = collections.deque((row for row in read_rows(folder.metrics) if row["steps"] <= steps), 2)
    if not rows or rows[-1]["steps"] != steps or "eval_mean_return" in rows[-1]:
        return None
    steps_before = rows[0]["steps"] if len(rows) == 2 else 0
    return rows[-1] if _is_evaluation_due(session, steps_before, total_steps) else None


def _is_evaluation_due(session: Session, steps_before: int, total_steps: int) -> bool:
    interval, steps = session.settings.eval_every, session.state.steps
    return bool(interval) and (steps >= total_steps or _has_passed(interval, steps_before, steps))


def _has_passed(interval: int | None, steps_before: int, steps: int) -> bool:
    """Whether the step count has passed a multiple of the interval."""
    return interval is not None and steps_before // interval < steps // interval


@contextlib.contextmanager
def _isolated_global_generators() -> Iterator[None]:
    """Seed the global random generators for the block, and restore their states afterwards.

    An environment may draw from them, and evaluating must not change what training draws.
    """
    with contextlib.ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        random.seed(0)
        restoring.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(0)  # noqa: NPY002
        torch = sys.modules.get("torch")
        if torch is not None:
            restoring.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(0)
        yield
