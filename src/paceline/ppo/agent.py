"""The public face of training."""

import contextlib
import copy
import dataclasses
import inspect
import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from paceline.base.errors import InputError, WorkerError, brief, require_extra
from paceline.base.files import write_atomically
from paceline.base.paths import as_path
from paceline.base.text import printable
from paceline.envs.batch import open_batch
from paceline.envs.make import EnvSource
from paceline.findings import diagnose
from paceline.ppo import evaluation, learning
from paceline.ppo.evaluation import Evaluation
from paceline.ppo.habits import check_constructor, check_learn, checked_by
from paceline.ppo.mirrors import Mirrors
from paceline.ppo.policy import Policy
from paceline.ppo.progress import progress_display
from paceline.ppo.session import Session, require_fit, stored_name
from paceline.ppo.showing import video_batch
from paceline.ppo.storage import read_saved, write_saved
from paceline.ppo.streams import Purpose, stream
from paceline.runs.folder import RunFolder
from paceline.runs.status import is_running
from paceline.settings.references import is_not_repeatable
from paceline.settings.request import Request
from paceline.settings.schema import FIELDS, Settings, parse_settings, to_plain
from paceline.settings.values import boolean, count, optional, parse
from paceline.timing.account import Account
from paceline.timing.markup import as_html
from paceline.timing.sections import sections

Callback = Callable[["PPO", dict[str, Any]], object]
PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Result:
    """What `learn` returns. Its figures cover the agent's whole training, not only that call."""

    steps: int
    mean_return: float | None
    """The mean raw return of the last 100 episodes, or None if none has finished."""
    profile: Account = dataclasses.field(repr=False)
    """The time account."""

    def _repr_html_(self) -> str:
        mean = "unknown" if self.mean_return is None else f"{self.mean_return:.5g}"
        return as_html([f"Mean return {mean}", *sections(self.profile)])

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = " learn returns a result, not the agent as in SB3." * hasattr(PPO, name)
            raise AttributeError(f"A Result has no {name!r}.{hint}")


class PPO:
    """Proximal policy optimisation, with the settings and the maths of Stable-Baselines3.

    Args:
        env: Anything that `paceline.make` takes: an id, an environment, a vector environment, or
            a function that makes one. It may be left out if `config` names it.
        recipe: A named set of settings. By default the kind of environment chooses one.
        config: A YAML file of settings or an ML-Agents trainer file, which overrides the recipe.
        behavior: Which behaviour of an ML-Agents file to use, if it holds several.
        ray: Place the `workers` on the Ray cluster at this address, or `local`.
        **settings: These override both. `paceline train --help` describes them.

    Environments that the agent made stay open between calls of `learn`. They are closed by
    `close`, at the end of a `with` block, after an error, and when the agent is discarded.
    """

    @checked_by(check_constructor)
    def __init__(
        self,
        env: Any = None,
        *,
        recipe: str | None = None,
        config: PathLike | None = None,
        behavior: str | None = None,
        ray: str | None = None,
        **settings: Any,
    ) -> None:
        file = None if config is None else as_path(config, "config")
        self._attach(Session(Request.of(env, recipe, file, settings, behavior, ray)))

    def _attach(self, session: Session) -> Self:
        self._session = session
        self._is_learning = False
        self._may_build_network = True
        self._home: Path | None = None
        """The folder that the policy was loaded from."""
        self._rng = stream(session.setup.seed, Purpose.PREDICT)
        weakref.finalize(self, session.close)
        return self

    @classmethod
    def _over(cls, session: Session) -> Self:
        return cls.__new__(cls)._attach(session)

    @classmethod
    def load(cls, path: PathLike, env: Any = None, **settings: Any) -> Self:
        """Read a policy file or a run folder. Nothing that the file names is imported or run.

        With `env` the agent can go on training, with the saved settings except for those given.
        A run folder then supplies its checkpoint, which also has the optimiser's state. A policy
        with your own module needs `encoder=` again before it can `predict`.
        """
        file = as_path(path, "path")
        if file.suffix.lower() == ".onnx":
            raise InputError(f"{file} is an export. Name its run folder or policy file instead.")
        if not file.exists() and (meant := "runs" / file).exists():
            raise InputError(f"There is no {file}. Did you mean {meant}?")
        if file.is_dir():
            folder = RunFolder(file)
            folder.require_run()
            file = (
                folder.checkpoint
                if env is not None and folder.checkpoint.exists()
                else folder.policy
            )
        saved = read_saved(file)
        request = Request(env, None, None, parse_settings(settings))
        request = request.loading(saved.config, stored_name(request), EnvSource(env).is_instance)
        agent = cls._over(Session(request, saved))
        agent._home = file.absolute().parent
        agent._may_build_network = (
            "encoder" in settings or not saved.state.policy.architecture.is_custom
        )
        return agent

    @property
    def steps(self) -> int:
        """The environment steps taken in training so far."""
        return self._session.state.steps

    @property
    def settings(self) -> dict[str, Any]:
        """A copy of every setting, as `config.yaml` holds them."""
        return to_plain(self._session.setup.settings)

    @checked_by(check_learn)
    def learn(
        self,
        steps: int | float | str | None = None,
        *,
        callback: Callback | Sequence[Callback] | None = None,
        progress: bool = True,
        out: PathLike | None = None,
        resume: bool = False,
        tensorboard: bool = False,
        wandb_project: str | None = None,
    ) -> Result:
        """Train for `steps` more steps: by default those of the config file, or 200,000.

        Args:
            callback: `f(agent, metrics)` or a list of them, called once an iteration. Returning
                False stops training. Keys that it adds to `metrics` are logged.
            progress: Whether to show progress on standard error.
            out: A run folder to write. Without it no file is written.
            resume: Go on with the run in `out`, or start one if there is none. `steps` is then
                the total, and settings that were not given are the run's.
            tensorboard: Also write TensorBoard's event files, into `out`.
            wandb_project: Also log the run in `out` to this Weights & Biases project.
        """
        steps = parse("steps", optional(count()), steps)
        callbacks = _listed(callback)
        display = progress_display(parse("progress", boolean, progress))
        folder = None if out is None else RunFolder(as_path(out, "out"))
        resume = parse("resume", boolean, resume)
        if resume and folder is None:
            raise InputError("resume=True needs out=, the run folder to go on with.")
        mirrors = Mirrors.of(tensorboard, wandb_project, has_folder=folder is not None)
        self._require_idle("learn")

        def on_iteration(metrics: dict[str, Any]) -> bool:
            answers = [each(self, metrics) for each in callbacks]
            return not any(answer is False or answer is np.False_ for answer in answers)

        self._is_learning = self._may_build_network = True
        try:
            learning.learn(self._session, steps, on_iteration, display, folder, resume, mirrors)
        finally:
            self._is_learning = False
        state, account = self._session.state, copy.deepcopy(self._session.recorder.account)
        account.findings = diagnose(account)
        return Result(state.steps, state.episodes.mean_return, account)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Return `(action, state)` for one raw observation, or for a batch of them, as SB3 does.

        With an LSTM, pass each call the `state` that the last returned. It is cleared where
        `episode_start` is true. Without one, both are ignored and the state is None.
        `action_masks` is the environment's mask, or one for each observation of a batch.
        """
        rng = None if deterministic else self._rng
        return self._policy().predict(observation, action_masks, state, episode_start, rng)

    def value(self, observation: Any, state: Any = None, episode_start: Any = None) -> Any:
        """The critic's estimate of the discounted return from one raw observation, or a batch.

        It is in the units of the rewards, whatever `normalize_reward` and `reward_scale` are.
        """
        session = self._session
        moments, scale = session.state.return_moments, session.setup.settings.reward_scale
        unit = (1.0 if moments is None else float(moments.std[0])) / scale
        return self._policy().value(observation, state, episode_start) * unit

    def action_probs(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        action_masks: Any = None,
    ) -> Any:
        """The probability of each option, for one raw observation or a batch.

        With several discrete actions their options follow one another, as in a flat mask.
        """
        return self._policy().probabilities(observation, action_masks, state, episode_start)

    def _policy(self) -> Policy:
        if not self._may_build_network:
            raise InputError(
                f"This policy's encoder is {brief(self._session.setup.settings.encoder)}, and "
                "PPO.load imports nothing that a file names. Use PPO.load(path, encoder=...)."
            )
        return self._session.state.policy

    def evaluate(
        self,
        episodes: int = 10,
        *,
        env: Any = None,
        stochastic: bool = False,
        seed: int = 0,
        video: PathLike | None = None,
        **settings: Any,
    ) -> Evaluation:
        """Play whole episodes, and return their `mean_return`, `std_return` and `episodes`.

        Args:
            env: By default `eval_env`, or else a new copy of the agent's own. For a loaded
                policy, that imports what the file names.
            stochastic: Sample actions instead of taking the likeliest.
            seed: Seeds the environment, and the sampling.
            video: An .mp4 or .gif file to film the episodes into.
            **settings: `env_kwargs` or `max_episode_steps`, in place of those of training.
        """
        episodes, seed = parse("episodes", count(), episodes), parse("seed", count(0), seed)
        session = self._session
        if unknown := set(settings) - {"env_kwargs", "max_episode_steps"}:
            raise InputError(f"evaluate has no argument {brief(min(unknown))}.")
        if env is None and not is_not_repeatable(session.setup.settings.eval_env):
            env = session.setup.settings.eval_env
        source, chosen = session.source_for(env, parse_settings(settings))
        if source.is_instance and source.env is session.setup.source.env:
            if self._is_learning:
                raise InputError(
                    "The agent is training on this environment, and evaluating would cut its "
                    "episode short. Pass env= another one, or give PPO an id or a function."
                )
            session.restart_episodes()
        is_training = session.is_open or (self._home is not None and is_running(self._home))
        index = evaluation.spare_index(session.setup.settings) if is_training else 0
        with (
            contextlib.closing(open_batch(source, range(index, index + 1)))
            if video is None
            else video_batch(source, index, as_path(video, "video"))
        ) as batch:
            require_fit("The environment does not fit the policy", session.state, batch.info)
            cap = evaluation.cap_of(chosen)
            return evaluation.evaluate(session.state.policy, batch, episodes, stochastic, seed, cap)

    def env_method(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of every environment, in workers too, and return the results in order."""
        try:
            return self._session.collector().call(name, args, kwargs)
        except (KeyboardInterrupt, WorkerError):  # The workers are left in the middle of the call.
            self._session.close()
            raise

    def save(self, path: PathLike) -> None:
        """Write the policy, with its normalisers and settings, as a safetensors file."""
        file = as_path(path, "path")
        if file.is_dir():
            raise InputError(
                f"{file} is a folder. Name a file, such as {file / 'policy.safetensors'}."
            )
        write_saved(file, self._session.saved(checkpoint=False))

    def export(self, path: PathLike) -> None:
        """Write an ONNX model that gives the actions of `predict` for a batch of raw observations.

        It needs the `onnx` extra. For a loaded policy with your own encoder, that is imported.
        """
        file, state = as_path(path, "path"), self._session.state
        if file.suffix.lower() != ".onnx" or file.is_dir():
            raise InputError(f"A model's name must be a file's, ending in .onnx. It is {file}.")
        require_extra("Exporting", "onnx", "onnx")
        from paceline.ppo.onnx.model import onnx_model

        notes = {"env": printable(self._session.setup.source.label), "steps": str(state.steps)}
        write_atomically(file, onnx_model(state.policy, state.is_masked, notes))

    def close(self) -> None:
        """Close the environments that the agent made. A later `learn` makes them again."""
        self._require_idle("close")
        self._session.close()

    def _require_idle(self, method: str) -> None:
        if self._is_learning:
            raise InputError(
                f"{method} cannot be called while the agent is learning. "
                "A callback stops training by returning False."
            )

    def __setattr__(self, name: str, value: object) -> None:
        if name in FIELDS:
            raise AttributeError(
                f"Setting {name} here would do nothing. Pass it to PPO or PPO.load."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<PPO on {printable(self._session.setup.source.label)}, {self.steps:,} steps>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _listed(callback: Callback | Sequence[Callback] | None) -> list[Callback]:
    callbacks = (
        [] if callback is None else callback if isinstance(callback, list | tuple) else [callback]
    )
    for each in callbacks:
        if not callable(each):
            raise InputError(
                f"callback={brief(each)} must be a function f(agent, metrics), or a list of them."
            )
    return list(callbacks)  # type: ignore[arg-type]


def _signature_with_settings() -> inspect.Signature:
    """For `help(PPO)`, and for completion in notebooks."""
    *named, _ = inspect.signature(PPO.__init__).parameters.values()
    defaults = to_plain(Settings())
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name])
        for name in FIELDS
    ]
    return inspect.Signature([*named, *settings])


PPO.__init__.__signature__ = _signature_with_settings()  # type: ignore[attr-defined]
