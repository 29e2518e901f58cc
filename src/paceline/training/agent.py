"""The base class of every algorithm's agent, which holds all of an agent's public members."""

import contextlib
import dataclasses
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from paceline.base.errors import InputError, WorkerError, short_repr
from paceline.base.paths import as_path
from paceline.base.text import printable
from paceline.base.warnings import warn
from paceline.collection.seeding import Purpose, make_rng
from paceline.envs.batch import open_batch
from paceline.networks.policy import Policy
from paceline.runs.folder import RunFolder
from paceline.runs.status import is_running
from paceline.settings.fields import to_plain
from paceline.settings.references import UNITY_EDITOR, is_not_repeatable
from paceline.settings.request import Request
from paceline.settings.values import boolean, count, optional, parse
from paceline.training import run, signatures
from paceline.training.algorithm import Algorithm
from paceline.training.callbacks import Callback, combine_callbacks
from paceline.training.copying import Cloudpickled, session_from, snapshot_of
from paceline.training.evaluation import playing
from paceline.training.evaluation.evaluator import Evaluator
from paceline.training.evaluation.video import video_batch
from paceline.training.output.exporting import export_models
from paceline.training.output.loggers import LoggerOptions
from paceline.training.output.progress import progress_display
from paceline.training.result import Result, result_of
from paceline.training.session import Session, loaded_session
from paceline.training.storage.files import Saved, find_saved, read_saved, write_saved
from paceline.training.team_state import TeamState, state_for

PathLike = str | os.PathLike[str]
_Agent = TypeVar("_Agent", bound="Agent")
_SETTINGS_OF_AN_EVALUATION = {
    "env_kwargs",
    "env_parameters",
    "max_episode_steps",
    "wrappers",
    "fixed",
}


class Agent(Cloudpickled):
    """An algorithm's agent is `class PPO(Agent, algorithm=...)` and a docstring."""

    _own_algorithm: ClassVar[Algorithm[Any]]

    def __init_subclass__(cls, algorithm: Algorithm[Any] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if algorithm is not None:  # A user's own subclass inherits its algorithm.
            cls._own_algorithm = algorithm
            signatures.specialize(cls, algorithm.schema)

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
        request = Request.of(self._own_algorithm.schema, env, recipe, file, settings, behavior, ray)
        self._attach(Session(self._own_algorithm, request))

    def _attach(self, session: Session) -> None:
        self._session = session
        self._is_learning = False
        self._may_import_encoder = True
        self._loaded_from: Path | None = None
        """The folder that the policy was loaded from."""
        self._rng = make_rng(session.resolved.seed, Purpose.PREDICT)
        weakref.finalize(self, session.close)

    @classmethod
    def load(cls, path: PathLike, env: Any = None, **settings: Any) -> Self:
        """Read a policy file or a run folder. Nothing that the file names is imported or run.

        With `env` the agent can go on training, with the saved settings except for those given.
        A run folder then supplies its checkpoint, which also has the optimiser's state. A policy
        with your own module needs `encoder=` again before it can `predict`.
        """
        file = find_saved(as_path(path, "path"), prefer_checkpoint=env is not None)
        saved = read_saved(file, cls._own_algorithm, is_loading=True)
        agent = agent_from_saved(cls, saved, env, settings)
        agent._loaded_from = file.absolute().parent
        agent._may_import_encoder = "encoder" in settings
        return agent

    @property
    def steps(self) -> int:
        """The steps taken in training so far. With many agents, each one's decision is a step."""
        return self._session.state.steps

    @property
    def settings(self) -> dict[str, Any]:
        """A copy of every setting, as `config.yaml` holds them."""
        return to_plain(self._session.settings)

    def learn(
        self,
        steps: int | float | str | None = None,
        *,
        callback: Callback[Self] | Sequence[Callback[Self]] | None = None,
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
        on_iteration = combine_callbacks(self, callback)
        display = progress_display(parse("progress", boolean, progress))
        folder = None if out is None else RunFolder(as_path(out, "out"))
        resume = parse("resume", boolean, resume)
        if resume and folder is None:
            raise InputError("resume=True needs out=, the run folder to go on with.")
        loggers = LoggerOptions.of(tensorboard, wandb_project, has_folder=folder is not None)
        self._require_idle("learn")

        self._may_import_encoder = True  # Training imports and runs the user's code in any case.
        self._is_learning = True
        try:
            run.learn(self._session, steps, on_iteration, display, folder, resume, loggers)
        finally:
            self._is_learning = False
        return result_of(self._session)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        *,
        agent: Any = None,
    ) -> tuple[Any, Any]:
        """Return `(action, state)` for one raw observation, or for a batch of them, as SB3 does.

        With an LSTM, pass each call the `state` that the last returned. It is cleared where
        `episode_start` is true. Without one, both are ignored and the state is None.
        `action_masks` is the environment's mask, or one for each observation of a batch. A mask
        inside the observation is used by itself. With several policies, `agent` says whose to use:
        it is the name of an agent or of a policy.
        """
        rng = None if deterministic else self._rng
        return self._policy(agent).predict(observation, action_masks, state, episode_start, rng)

    def value(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        *,
        agent: Any = None,
        env_state: Any = None,
    ) -> Any:
        """The critic's estimate of the discounted return from one raw observation, or a batch.

        It is in the units of the rewards, whatever `normalize_reward` and `reward_scale` are. A
        central critic also needs the environment's `state()`, as `env_state`.
        """
        run_state, settings = self._session.state, self._session.settings
        moments = state_for(run_state, agent).return_moments
        if isinstance(run_state, TeamState):
            name = run_state.name_for(agent)
            if run_state.source_of(name) is None:  # A policy that is held fixed has no section.
                settings = settings.for_policy(run_state.groups[name].label)
        return_std = 1.0 if moments is None else float(moments.std[0])
        unit = return_std / settings.reward_scale
        return self._policy(agent).value(observation, state, episode_start, env_state) * unit

    def action_probs(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        action_masks: Any = None,
        *,
        agent: Any = None,
    ) -> Any:
        """The probability of each option, for one raw observation or a batch.

        With several discrete actions their options follow one another, as in a flat mask.
        """
        return self._policy(agent).probabilities(observation, action_masks, state, episode_start)

    def _policy(self, agent: Any) -> Policy:
        policy = state_for(self._session.state, agent).policy
        if policy.spec.has_custom_encoder and not self._may_import_encoder:
            assert policy.spec.extractor is not None
            name = self._own_algorithm.schema.class_name
            raise InputError(
                f"This policy's encoder is {short_repr(policy.spec.extractor.encoder)}, and "
                f"{name}.load imports nothing that a file names. Use {name}.load(path, "
                "encoder=...)."
            )
        return policy

    def evaluate(
        self,
        episodes: int = 10,
        *,
        env: Any = None,
        stochastic: bool = False,
        seed: int = 0,
        video: PathLike | None = None,
        **settings: Any,
    ) -> playing.Evaluation:
        """Play whole episodes, and return their `mean_return`, `std_return` and `episodes`.

        Args:
            env: By default `eval_env`, or else a new copy of the agent's own. For a loaded
                policy, that imports what the file names.
            stochastic: Sample actions instead of taking the likeliest.
            seed: Seeds the environment, and the sampling.
            video: An .mp4 or .gif file to record the episodes in.
            **settings: `env_kwargs`, `env_parameters`, `max_episode_steps` or `wrappers`, in place
                of training's. With many agents, also `fixed`, which adds to training's.
        """
        episodes = parse("episodes", count(), episodes)
        seed = parse("seed", count(0), seed)
        unknown = set(settings) - _SETTINGS_OF_AN_EVALUATION
        if unknown:
            raise InputError(f"evaluate has no argument {short_repr(min(unknown))}.")
        session = self._session
        if env is None and not is_not_repeatable(session.settings.eval_env):
            env = session.settings.eval_env
        given = self._own_algorithm.schema.parse(settings)
        fixed = given.pop("fixed", {})
        source, env_settings = session.source_for(env, given)
        source = dataclasses.replace(source, seed=seed)
        if source.is_instance and source.env is session.source.env:
            self._interrupt_training_episodes()
        if source.label == session.source.label == UNITY_EDITOR and not self._is_learning:
            session.close()  # There is only one Editor.
        index = playing.unused_env_index(session.settings) if self._has_open_training_envs() else 0
        with (
            contextlib.closing(open_batch(source, range(index, index + 1)))
            if video is None
            else video_batch(source, index, as_path(video, "video"))
        ) as batch:
            action = "The environment does not fit the policy"
            state = session.state
            evaluator = Evaluator(action, session.algorithm, env_settings, state, batch.info, fixed)
            return evaluator.evaluate(state, session.lessons, batch, episodes, stochastic, seed)

    def _interrupt_training_episodes(self) -> None:
        if self._is_learning:
            raise InputError(
                "The agent is training on this environment, and evaluating would cut its episode "
                f"short. Pass env= another one, or give {self._own_algorithm.schema.class_name} an "
                "id or a function."
            )
        self._session.restart_episodes()

    def _has_open_training_envs(self) -> bool:
        """Whether this agent has any open, or the run that it was loaded from is still training."""
        if self._session.is_open:
            return True
        return self._loaded_from is not None and is_running(self._loaded_from)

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
        if file.suffix.lower() == ".zip":
            warn(f"{file} holds safetensors and is no SB3 zip: paceline loads it, and SB3 cannot.")

    def export(self, path: PathLike, *, agent: Any = None, unity: bool = False) -> None:
        """Write an ONNX model that gives the actions of `predict` for a batch of raw observations.

        It needs the `onnx` extra. For a loaded policy with your own encoder, that is imported.
        Several policies get a file each, with their names added, unless `agent` chooses one. With
        `unity`, the model is one for an ML-Agents agent in Unity.
        """
        session = self._session
        for_unity = parse("unity", boolean, unity)
        export_models(session.state, session.source.label, as_path(path, "path"), agent, for_unity)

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
        schema = self._own_algorithm.schema
        if name in schema.fields:
            raise AttributeError(
                f"Setting {name} here would do nothing. "
                f"Pass it to {schema.class_name} or {schema.class_name}.load."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_session": snapshot_of(self._session), "_is_learning": False}

    def __setstate__(self, members: dict[str, Any]) -> None:
        self._attach(session_from(members["_session"], self._own_algorithm))
        vars(self).update(members, _session=self._session)

    def __repr__(self) -> str:
        label = printable(self._session.source.label)
        return f"<{self._own_algorithm.schema.class_name} on {label}, {self.steps:,} steps>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


# These serve the packages above. They are functions so that agents gain no public member.
def algorithm_of(agent_type: type[Agent]) -> Algorithm[Any]:
    return agent_type._own_algorithm


def session_of(agent: Agent) -> Session:
    return agent._session


def agent_with_session(agent_type: type[_Agent], session: Session) -> _Agent:
    agent = agent_type.__new__(agent_type)
    agent._attach(session)
    return agent


def agent_from_saved(kind: type[_Agent], saved: Saved, env: Any, given: dict[str, Any]) -> _Agent:
    return agent_with_session(kind, loaded_session(kind._own_algorithm, saved, env, given))
