"""Make an environment that renders, and let a callback take its frames as it steps."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from paceline.base.errors import InputError, PacelineError, short_repr
from paceline.envs import names
from paceline.envs.adapters import dm_control
from paceline.envs.adapters.headless import choose_renderer, has_display
from paceline.envs.agents.interface import AgentEnv, AgentId, Entry
from paceline.envs.make import EnvSource
from paceline.envs.results import as_reward
from paceline.envs.spaces.layout import Node, Spaces

_MAX_FPS = 30
_RENDER_MODE = "rgb_array"
_DM_CONTROL_FRAME_SIZE = {"height": 360, "width": 480}


class Camera:
    """Follows an environment's episodes, and renders its frames on request."""

    def __init__(self, env: Any, source: EnvSource) -> None:
        self._env = env
        self._label = source.label
        self.steps_per_s: float = (_metadata(env).get("render_fps") or _MAX_FPS) / source.frame_skip
        """The number of steps in one second of simulated time."""
        # The 0.01 keeps a rate that is barely over the limit from being halved.
        self.stride = max(1, math.ceil(self.steps_per_s / _MAX_FPS - 0.01))
        """Render every `stride` steps, to stay within `_MAX_FPS` frames a second."""
        self.steps = 0
        """The number of steps in the current episode so far."""
        self.total_reward: float | dict[str, float] = 0.0
        """The return of the current episode so far. With many agents, each has its own."""
        self.has_ended = False

    def begin_episode(self) -> None:
        self.steps = 0
        self.total_reward = 0.0
        self.has_ended = False

    def render_frame(self) -> NDArray[np.uint8]:
        """Render the current frame, as an RGB array of shape [height, width, 3]."""
        try:
            frame: Any = self._env.render()
        except NotImplementedError:
            raise _cannot_render(self._label, "it has no render method") from None
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"{self._label} cannot render: {error}") from None
        except Exception as error:
            if "mujoco" not in type(error).__module__:
                _require_listed_mode(self._label, _metadata(self._env))
                raise
            raise PacelineError(
                f"{self._label} cannot render: {error}. Without a display, MuJoCo needs OSMesa "
                "(Debian: apt-get install libosmesa6) or EGL."
            ) from None
        shape: Any = getattr(frame, "shape", ())
        if len(shape) != 3 or shape[2] not in (3, 4) or frame.dtype != np.uint8 or not frame.size:
            found = f"{frame.dtype} of shape {shape}" if shape else short_repr(frame)
            raise _cannot_render(self._label, f"render() returned {found}")
        return np.ascontiguousarray(frame[..., :3])


OnStep = Callable[[Camera], None]
"""It is called before each step, and once more after an episode's last."""


class _FilmedEnv(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], camera: Camera, on_step: OnStep) -> None:
        super().__init__(env)
        self._camera = camera
        self._on_step = on_step
        self._total_reward = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._camera.begin_episode()
        self._total_reward = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        camera = self._camera
        self._on_step(camera)
        result = self.env.step(action)
        _, reward, terminated, truncated, _ = result
        self._total_reward += as_reward(reward)
        camera.total_reward = self._total_reward
        camera.steps += 1
        if terminated or truncated:
            camera.has_ended = True
            self._on_step(camera)
        return result


class _FilmedAgents(AgentEnv):
    def __init__(self, agents: AgentEnv, camera: Camera, on_step: OnStep) -> None:
        super().__init__(agents.env)
        self.time_limit = agents.time_limit
        self._agents = agents
        self._camera = camera
        self._on_step = on_step
        self._returns: dict[str, float] = {}

    def reset(self, seed: int | None) -> list[Entry]:
        self._agents.time_limit = self.time_limit
        entries = self._agents.reset(seed)
        self._camera.begin_episode()
        self._camera.total_reward = self._returns = dict.fromkeys(map(str, self.live_agents()), 0.0)
        self.is_over = self._agents.is_over
        return entries

    def step(self, actions: dict[AgentId, Any]) -> list[Entry]:
        camera = self._camera
        self._on_step(camera)
        entries = self._agents.step(actions)
        for agent, _, reward, _, _ in entries:
            self._returns[str(agent)] = self._returns.get(str(agent), 0.0) + as_reward(reward)
        camera.steps += 1
        camera.has_ended = self.is_over = self._agents.is_over
        if self.is_over:
            self._on_step(camera)
        return entries

    def possible_agents(self) -> Sequence[AgentId] | None:
        return self._agents.possible_agents()

    def live_agents(self) -> Sequence[AgentId]:
        return self._agents.live_agents()

    def spaces_of(self, agent: AgentId) -> Spaces:
        return self._agents.spaces_of(agent)

    def state(self) -> Any:
        return self._agents.state()

    def state_space(self) -> Node:
        return self._agents.state_space()


def open_rendering(source: EnvSource, index: int, on_step: OnStep) -> gym.Env[Any, Any] | AgentEnv:
    """Make copy number `index` of an environment so that it renders to arrays.

    The caller must close it, unless `source` is the user's own instance.
    """
    if source.is_unity:
        raise InputError(
            f"{source.label} is a Unity game, which shows itself in its own window. Watch it with: "
            "paceline eval RUN --env-kwargs no_graphics=false,time_scale=1,width=960,height=540"
        )
    choose_renderer()
    # Otherwise pygame looks for a sound device, and prints errors if there is none.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    try:
        env = dataclasses.replace(source, env_kwargs=_kwargs_for_rendering(source)).open_any(index)
    except Exception as error:
        if isinstance(error, PacelineError) or source.is_instance:
            raise
        # Many environments assert their render_mode. Any other error keeps its traceback.
        with contextlib.closing(source.open_any(index)) as plain_env:
            _require_listed_mode(source.label, _metadata(_renderer(plain_env)))
        raise
    with contextlib.ExitStack() as on_failure:
        if not source.is_instance:
            on_failure.callback(env.close)
        if not isinstance(env, gym.Env | AgentEnv):
            raise InputError(
                f"{source.label} is a vector environment, which cannot be filmed. "
                "Give an id, or a function that makes one environment."
            )
        # A function without a `render_mode` argument may still return an environment that renders.
        renderer = _renderer(env)
        can_set_mode = not source.is_instance and _offers_render_mode(_metadata(renderer))
        if _render_mode(env) is None and can_set_mode:
            env.unwrapped.render_mode = _RENDER_MODE
        if _render_mode(env) != _RENDER_MODE:
            raise _cannot_render(
                source.label, f"its render_mode is {short_repr(_render_mode(env))}"
            )
        on_failure.pop_all()
    camera = Camera(renderer, source)
    if isinstance(env, AgentEnv):
        return _FilmedAgents(env, camera, on_step)
    return _FilmedEnv(env, camera, on_step)


def _renderer(env: Any) -> Any:
    """The object whose `render` gives the frames."""
    return env.env if isinstance(env, AgentEnv) else env


def _metadata(env: Any) -> dict[str, Any]:
    return getattr(env, "metadata", {})


def _render_mode(env: gym.Env[Any, Any] | AgentEnv) -> Any:
    """PettingZoo's wrappers keep the mode that the environment had when they were made."""
    return getattr(env.unwrapped if isinstance(env, AgentEnv) else env, "render_mode", None)


def _kwargs_for_rendering(source: EnvSource) -> dict[str, Any]:
    """Return the source's `env_kwargs`, with `render_mode` added if the environment takes it."""
    with_mode = {**source.env_kwargs, "render_mode": _RENDER_MODE}
    if source.is_atari:
        return with_mode
    if source.is_instance:
        return source.env_kwargs
    if isinstance(source.env, str) and dm_control.is_task(source.env):
        if source.env_kwargs.get("pixels"):  # The frame size is then that of the observations.
            return with_mode
        return {**_DM_CONTROL_FRAME_SIZE, **with_mode}
    maker = names.look_up(source.env) if isinstance(source.env, str) else source.env
    if isinstance(maker, EnvSpec):
        maker = names.creator_of(maker)
    return with_mode if _takes_render_mode(maker) else source.env_kwargs


def _takes_render_mode(maker: Any) -> bool:
    """Return whether a class or a function names `render_mode`, or is known to pass it on."""
    signature = names.signature_of(maker)
    parameters = signature.parameters if signature else {}
    if "render_mode" in parameters:
        return True
    if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return False
    metadata = getattr(maker, "metadata", None)
    if isinstance(metadata, dict) and _offers_render_mode(metadata):
        return True
    # Gymnasium's MuJoCo classes do render, but set their metadata only in `__init__`.
    return "mujoco" in getattr(maker, "__module__", "") or names.is_from_pettingzoo(maker)


def _offers_render_mode(metadata: dict[str, Any]) -> bool:
    return _RENDER_MODE in metadata.get("render_modes", ())


def _require_listed_mode(label: str, metadata: dict[str, Any]) -> None:
    """Raise an error if the environment lists its render modes, and ours is not among them."""
    modes = metadata.get("render_modes") or metadata.get("render.modes")
    if modes and _RENDER_MODE not in modes:
        raise _cannot_render(label, f"its render modes are {short_repr(modes)}") from None


def _cannot_render(label: str, cause: str) -> InputError:
    return InputError(
        f"{label} cannot render: {cause}. It must take render_mode='rgb_array', and then "
        "render() must return a uint8 array of height, width and 3 colours."
    )
