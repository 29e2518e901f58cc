"""Open an environment so that it draws, and hand on its pictures."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from paceline.base.errors import InputError, PacelineError, brief
from paceline.envs import names
from paceline.envs.adapters import dm_control
from paceline.envs.headless import choose_renderer, has_display
from paceline.envs.make import EnvSource
from paceline.envs.results import as_reward

Picture = NDArray[np.uint8]
_MAX_FPS = 30
_MODE = "rgb_array"
_CAMERA = {"height": 360, "width": 480}


class Filming(gym.Wrapper[Any, Any, Any, Any]):
    """Calls `on_step` before each step, and after an episode's last. It may ask for a `picture`."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        source: EnvSource,
        on_step: Callable[["Filming"], None],
    ) -> None:
        super().__init__(env)
        self._label, self._on_step = source.label, on_step
        self.steps_per_s: float = (env.metadata.get("render_fps") or _MAX_FPS) / source.frame_skip
        """As the simulator's own clock runs."""
        self.stride = max(1, math.ceil(self.steps_per_s / _MAX_FPS - 0.01))
        """Every so-manyth step is worth a picture."""
        self.steps, self.total_reward, self.has_ended = 0, 0.0, False
        """Of this episode."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.steps, self.total_reward, self.has_ended = 0, 0.0, False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._on_step(self)
        result = _, reward, terminated, truncated, _ = self.env.step(action)
        self.steps, self.total_reward = self.steps + 1, self.total_reward + as_reward(reward)
        if terminated or truncated:
            self.has_ended = True
            self._on_step(self)
        return result

    def picture(self) -> Picture:
        """[height, width, 3]."""
        try:
            drawn: Any = self.env.render()
        except NotImplementedError:
            raise _cannot_render(self._label, "it has no render method") from None
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"{self._label} cannot render: {error}") from None
        except Exception as error:
            if "mujoco" not in type(error).__module__:
                raise
            raise PacelineError(
                f"{self._label} cannot render: {error}. Without a display, MuJoCo needs OSMesa "
                "(Debian: apt-get install libosmesa6) or EGL."
            ) from None
        shape: Any = getattr(drawn, "shape", ())
        if len(shape) != 3 or shape[2] not in (3, 4) or drawn.dtype != np.uint8 or not drawn.size:
            found = f"{drawn.dtype} of shape {shape}" if shape else brief(drawn)
            raise _cannot_render(self._label, f"render() returned {found}")
        return np.ascontiguousarray(drawn[..., :3])


def open_filming(source: EnvSource, index: int, on_step: Callable[[Filming], None]) -> Filming:
    """The caller closes it, unless `source` is the user's instance."""
    choose_renderer()
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Or pygame looks for a device, loudly.
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    source = dataclasses.replace(source, env_kwargs=_drawing_kwargs(source))
    env = source.open(index)
    with contextlib.ExitStack() as on_failure:
        if not source.is_instance:
            on_failure.callback(env.close)
        if not isinstance(env, gym.Env):
            raise InputError(
                f"{source.label} is a vector environment, which cannot be filmed. "
                "Give an id, or a function that makes one environment."
            )
        can_switch = not source.is_instance and _MODE in env.metadata.get("render_modes", ())
        if env.render_mode is None and can_switch:
            env.unwrapped.render_mode = _MODE
        if env.render_mode != _MODE:
            raise _cannot_render(source.label, f"its render_mode is {brief(env.render_mode)}")
        on_failure.pop_all()
    return Filming(env, source, on_step)


def _drawing_kwargs(source: EnvSource) -> dict[str, Any]:
    """With `render_mode`, if what makes the environment takes one."""
    kwargs, env = source.env_kwargs, source.env
    drawing = {**kwargs, "render_mode": _MODE}
    if source.is_instance or source.is_atari:
        return drawing if source.is_atari else kwargs
    if isinstance(env, str) and dm_control.is_task(env):
        return drawing if kwargs.get("pixels") else {**_CAMERA, **drawing}
    maker = names.look_up(env) if isinstance(env, str) else env
    maker = names.creator_of(maker) if isinstance(maker, EnvSpec) else maker
    signature = names.signature_of(maker)
    parameters = signature.parameters if signature else {}
    metadata = getattr(maker, "metadata", None)
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    offers = isinstance(metadata, dict) and _MODE in metadata.get("render_modes", ())
    # Gymnasium's MuJoCo classes make their metadata as they start.
    is_mujoco = "mujoco" in getattr(maker, "__module__", "")
    return (
        drawing if "render_mode" in parameters or (takes_any and (offers or is_mujoco)) else kwargs
    )


def _cannot_render(label: str, cause: str) -> InputError:
    return InputError(
        f"{label} cannot render: {cause}. It must take render_mode='rgb_array', and then "
        "render() must return a uint8 array of height, width and 3 colours."
    )
