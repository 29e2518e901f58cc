"""What Play does: act in a copy of a run's environment, and stream the pictures."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError
from paceline.envs.filming import Filming
from paceline.envs.make import EnvSource
from paceline.ppo.evaluation import cap_of, evaluate, spare_index
from paceline.ppo.session import require_fit
from paceline.ppo.showing import filmed_batch
from paceline.ppo.storage import read_saved
from paceline.runs.folder import RunFolder
from paceline.runs.frames.stream import Stream
from paceline.runs.status import is_running
from paceline.settings.references import is_not_repeatable
from paceline.settings.schema import Settings
from paceline.viewer.confinement import stamp
from paceline.viewer.frames import compressed

_MAX_BYTES, _MAX_LAG_S, _REST_S = 64_000_000, 0.15, 0.4


def perform(run: Path, folder: Path) -> None:
    """Actions are sampled, as in training, so that the returns are those of the curve."""
    policy = _Newest(RunFolder(run).policy)
    config = policy.saved.config
    if is_not_repeatable(config.env):
        raise InputError(
            f"Play cannot make this run's environment: {config.env}. It needs an id, or a class "
            "or function that a file defines, and not a notebook or the training script."
        )
    settings = Settings(**config.settings)
    # The trainer's environments may hold ports or folders by their `env_index`.
    source, index = EnvSource.of(config.env, settings), spare_index(settings) * is_running(run)
    camera = _Camera(folder, policy)
    with contextlib.closing(camera), filmed_batch(source, index, camera) as batch:
        require_fit("The environment does not fit the policy", policy.saved.state, batch.info)
        for seed in itertools.count():
            evaluate(policy, batch, 1, True, seed, cap_of(settings))


class _Newest:
    """The policy in a file, as that changes."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path, -1
        self.update()
        policy = self.saved.state.policy
        self.plan, self.memory_size = policy.plan, policy.memory_size

    def update(self) -> None:
        if (now := stamp(self._path)) != self._stamp:
            self.saved, self._stamp = read_saved(self._path), now

    def decide(self, observed: Any, masks: Any, memories: Any, rng: Any) -> tuple[Any, Any]:
        return self.saved.state.policy.decide(observed, masks, memories, rng)


class _Camera:
    """Keeps the simulator's clock to the real one. If drawing is slow, steps go unseen."""

    def __init__(self, folder: Path, policy: _Newest) -> None:
        self._folder, self._policy = folder, policy
        self._stream: Stream | None = None
        self._due = self._shown = 0.0
        """When this step should be seen, and when the last that was drawn should have been."""

    def __call__(self, env: Filming) -> None:
        now, fps = time.monotonic(), env.steps_per_s / env.stride
        self._stream = self._stream or Stream(self._folder, fps=fps, max_bytes=_MAX_BYTES)
        if env.steps:
            self._due += 1 / env.steps_per_s
        else:
            self._stream.mark_episode()
            self._due, self._shown = now, 0.0
        is_behind = now - self._due > 1 / fps and self._due - self._shown < _MAX_LAG_S
        if (env.steps % env.stride or is_behind) and not env.has_ended:
            return
        self._due = self._shown = max(self._due, now - _MAX_LAG_S)
        image = compressed(env.picture())
        time.sleep(max(0.0, self._due - time.monotonic()))
        trained = f"after {self._policy.saved.state.steps:,} steps"
        self._stream.send({"image": image, "return": env.total_reward, "policy": trained})
        self._policy.update()
        time.sleep(_REST_S * env.has_ended)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
