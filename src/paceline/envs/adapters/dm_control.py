"""Make the tasks of the dm_control suite from names such as `dm_control/cheetah-run`."""

import functools
import importlib
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import registry, spaces

from paceline.base.errors import InputError, did_you_mean, require_extra
from paceline.envs.adapters.dm_env import DmEnv
from paceline.envs.adapters.headless import choose_renderer, require_renderer
from paceline.settings.values import boolean, count, parse

PREFIX = "dm_control/"


def is_task(name: str) -> bool:
    """Return whether `name` is for this module to make.

    A name that Shimmy has registered with Gymnasium is left to Gymnasium.
    """
    return name.startswith(PREFIX) and name not in registry


class DmControl(DmEnv):
    """A task of the suite. It observes its state, or with `pixels=True` a camera's image."""

    def __init__(
        self,
        name: str,
        /,
        pixels: bool = False,
        height: int = 84,
        width: int = 84,
        camera_id: int | str = 0,
        render_mode: str | None = None,
        task_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self._pixels = parse("pixels", boolean, pixels)
        self._height = parse("height", count(1, 4096), height)
        self._width = parse("width", count(1, 4096), width)
        self._camera_id = camera_id
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode={render_mode!r} is not supported; use 'rgb_array'.")
        suite, task = find_task(name)
        # The escape task needs OpenGL even without images, to upload its terrain.
        if self._pixels or render_mode or task == ("quadruped", "escape"):
            require_renderer(name)
            _envs_to_close_at_exit().add(self)
        # The lqr tasks make a random model as they load, and every copy must get the same one.
        # So a task is loaded with a fixed seed, and its generator is seeded afresh afterwards.
        super().__init__(suite.load(*task, task_kwargs={"random": 0, **(task_kwargs or {})}))
        if "random" not in (task_kwargs or {}):
            self.env.task.random.seed(None)
        self.render_mode = render_mode
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": 1 / self.env.control_timestep(),
        }
        if self._pixels:
            self.observation_space = spaces.Box(0, 255, (self._height, self._width, 3), np.uint8)
        # Some tasks give NumPy scalars where their space promises arrays of shape ().
        subspaces = getattr(self.observation_space, "spaces", {})
        self._scalar_keys = [key for key, space in subspaces.items() if not space.shape]
        if not self._pixels and not self._scalar_keys:
            # There is nothing to convert, so each step saves a call.
            self.step = super().step  # type: ignore[method-assign]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed)
        return self._convert_observation(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        return self._convert_observation(observation), reward, terminated, truncated, info

    def _convert_observation(self, observation: Any) -> Any:
        if self._pixels:
            return self._render_frame()
        for key in self._scalar_keys:
            observation[key] = np.asarray(observation[key])
        return observation

    def _render_frame(self) -> Any:
        frame = self.env.physics.render(self._height, self._width, self._camera_id)
        return np.ascontiguousarray(frame)

    def render(self) -> Any:
        return self._render_frame() if self.render_mode else None

    def close(self) -> None:
        if hasattr(self.env.physics, "data"):  # `free` deletes `data`, and must not run twice.
            self.env.physics.free()


@functools.cache
def _envs_to_close_at_exit() -> "weakref.WeakSet[DmControl]":
    """Return the set of environments that are closed when Python exits.

    dm_control renders and frees its OpenGL context on a thread pool, which has already shut down
    when `atexit` runs. So these environments are closed by the earlier hooks of `threading`.
    """
    envs: weakref.WeakSet[DmControl] = weakref.WeakSet()

    def close_all() -> None:
        for env in envs:
            env.close()

    # The hooks run in reverse order. This import registers the one that shuts the pools down.
    importlib.import_module("concurrent.futures.thread")
    threading._register_atexit(close_all)  # type: ignore[attr-defined]
    return envs


def find_task(name: str) -> tuple[Any, tuple[str, str]]:
    """Import dm_control's suite, and return it with the (domain, task) that `name` stands for."""
    require_extra(name, "dmc", "dm_control")
    choose_renderer()
    suite = importlib.import_module("dm_control.suite")
    tasks = {f"{PREFIX}{domain}-{task}": (domain, task) for domain, task in suite.ALL_TASKS}
    task = tasks.get(name.removesuffix("-v0"))
    if task is None:
        raise InputError(f"There is no environment {name!r}.{did_you_mean(name, tasks)}")
    return suite, task
