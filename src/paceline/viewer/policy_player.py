"""The viewer's Play button: run a policy in a copy of its environment, and stream the images."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import Any

from paceline.algorithms.table import agent_type_for
from paceline.base.errors import InputError
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.make import EnvSource
from paceline.envs.rendering import Camera
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.policy import Policy
from paceline.runs.folder import RunFolder
from paceline.runs.frames.stream import Stream, discard_streams_outside
from paceline.runs.status import is_running
from paceline.settings.references import is_not_repeatable
from paceline.training.agent import algorithm_of
from paceline.training.curriculum import send_parameters
from paceline.training.evaluation.playing import episode_step_limit, evaluate, unused_env_index
from paceline.training.evaluation.team_playing import evaluate_team
from paceline.training.evaluation.video import rendering_batch
from paceline.training.starting import require_fit
from paceline.training.storage.files import read_saved
from paceline.training.team_state import TeamState, state_for
from paceline.viewer.file_checks import checked_stamp
from paceline.viewer.states import compress_image

_MAX_RECORDING_BYTES = 64_000_000
_MAX_LAG_S = 0.15
_PAUSE_AFTER_EPISODE_S = 0.4


def play_policy(run: Path, folder: Path) -> None:
    """Play the newest policy of `run` until interrupted, and record it in `folder`.

    Actions are sampled, as in training, so that the returns match the learning curve. TD3 and DQN
    play without their exploration noise.
    """
    policy = _ReloadingPolicy(RunFolder(run).policy)
    config = policy.saved.config
    if is_not_repeatable(config.env):
        raise InputError(
            f"Play cannot make this run's environment: {config.env}. It needs an id, or a class "
            "or function that a file defines, and not a notebook or the training script."
        )
    settings = config.all_settings()
    source = EnvSource.of(config.env, settings)
    # A running trainer's environments may hold ports or folders that depend on their `env_index`.
    index = unused_env_index(settings) if is_running(run) else 0
    # An environment that streams would otherwise add these episodes to its training's recording.
    discard_streams_outside(folder)
    recorder = _RealTimeRecorder(folder, policy)
    with contextlib.closing(recorder), rendering_batch(source, index, recorder) as batch:
        require_fit("The environment does not fit the policy", policy.saved.state, batch.info)
        step_limit = episode_step_limit(settings)
        for seed in itertools.count():
            options: dict[str, Any] = {"episodes": 1, "stochastic": True, "seed": seed}
            send_parameters(batch, settings, policy.saved.lessons)
            if isinstance(batch, AgentBatch):
                evaluate_team(policy.team, batch, **options, step_limit=step_limit)
            else:
                evaluate(policy, batch, **options, step_limit=step_limit)


class _ReloadingPolicy:
    """The policy in a file, which is read again whenever training has saved a newer one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        checked_stamp(path)  # This refuses a link that leaves the watched folder.
        self._algorithm = algorithm_of(agent_type_for(path))
        self._stamp = -1
        self.reload_if_changed()

    def team(self) -> TeamState:
        assert isinstance(self.saved.state, TeamState)
        return self.saved.state

    def _single(self) -> Policy:
        return state_for(self.saved.state, None).policy

    @property
    def plan(self) -> SpacePlan:
        return self._single().plan

    @property
    def hidden_state_size(self) -> int:
        return self._single().hidden_state_size

    def reload_if_changed(self) -> None:
        stamp = checked_stamp(self._path)
        if stamp != self._stamp:
            self.saved = read_saved(self._path, self._algorithm)
            self._stamp = stamp

    def decide(self, observed: Any, masks: Any, hidden_states: Any, rng: Any) -> tuple[Any, Any]:
        return self._single().decide(observed, masks, hidden_states, rng)


class _RealTimeRecorder:
    """Called at each step, it renders frames and sleeps so that the simulation runs in real time.

    If rendering is too slow for that, some steps are not rendered.
    """

    def __init__(self, folder: Path, policy: _ReloadingPolicy) -> None:
        self._folder = folder
        self._policy = policy
        self._stream: Stream | None = None
        self._step_due_at = 0.0
        """The `monotonic` time at which the current step should be shown."""
        self._last_drawn_due_at = 0.0
        """The same time for the last step that was rendered."""

    def __call__(self, camera: Camera) -> None:
        now = time.monotonic()
        fps = camera.steps_per_s / camera.stride
        self._stream = self._stream or Stream(self._folder, fps=fps, max_bytes=_MAX_RECORDING_BYTES)
        if camera.steps:
            self._step_due_at += 1 / camera.steps_per_s
        else:
            self._stream.mark_episode()
            self._step_due_at = now
            self._last_drawn_due_at = 0.0
        is_late = now - self._step_due_at > 1 / fps
        was_drawn_recently = self._step_due_at - self._last_drawn_due_at < _MAX_LAG_S
        can_skip = camera.steps % camera.stride != 0 or (is_late and was_drawn_recently)
        if can_skip and not camera.has_ended:
            return
        # If the simulation is too slow to catch up, its schedule is put back.
        self._step_due_at = max(self._step_due_at, now - _MAX_LAG_S)
        self._last_drawn_due_at = self._step_due_at
        image = compress_image(camera.render_frame())
        time.sleep(max(0.0, self._step_due_at - time.monotonic()))
        trained = f"after {self._policy.saved.state.steps:,} steps"
        self._stream.send({"image": image, "return": camera.total_reward, "policy": trained})
        self._policy.reload_if_changed()
        if camera.has_ended:
            time.sleep(_PAUSE_AFTER_EPISODE_S)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
