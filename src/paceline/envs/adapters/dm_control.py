"""The dm_control suite by name: `dm_control/cheetah-run`."""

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
from paceline.envs.headless import choose_renderer, require_renderer
from paceline.settings.values import boolean, count, parse

PREFIX = "dm_control/"


def is_task(name: str) -> bool:
    """Whether the name is ours to make. Shimmy may have registered it."""
    return name.startswith(PREFIX) and name not in registry


class DmControl(DmEnv):
    """A task of the suite, which shows its state, or with `pixels=True` a camera's image."""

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
        side = count(1, 4096)
        self._camera = (parse("height", side, height), parse("width", side, width), camera_id)
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode={render_mode!r} is not supported; use 'rgb_array'.")
        suite, task = find_task(name)
        if self._pixels or render_mode or task == ("quadruped", "escape"):
            require_renderer(name)
            _closed_at_exit().add(self)
        # The lqr tasks draw their model as they load: every copy must draw the same one.
        super().__init__(suite.load(*task, task_kwargs={"random": 0, **(task_kwargs or {})}))
        if "random" not in (task_kwargs or {}):
            self.env.task.random.seed(None)
        self.render_mode = render_mode
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": 1 / self.env.control_timestep(),
        }
        if self._pixels:
            self.observation_space = spaces.Box(0, 255, (*self._camera[:2], 3), np.uint8)
        # Some tasks give NumPy scalars where their space promises arrays of shape ().
        leaves = getattr(self.observation_space, "spaces", {})
        self._scalars = [key for key, space in leaves.items() if not space.shape]
        if not self._pixels and not self._scalars:
            self.step = super().step  # type: ignore[method-assign]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed)
        return self._present(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        return self._present(observation), reward, terminated, truncated, info

    def _present(self, observation: Any) -> Any:
        if self._pixels:
            return self._frame()
        for key in self._scalars:
            observation[key] = np.asarray(observation[key])
        return observation

    def _frame(self) -> Any:
        return np.ascontiguousarray(self.env.physics.render(*self._camera))

    def render(self) -> Any:
        return self._frame() if self.render_mode else None

    def close(self) -> None:
        if hasattr(self.env.physics, "data"):  # Freeing deletes it.
            self.env.physics.free()


@functools.cache
def _closed_at_exit() -> "weakref.WeakSet[DmControl]":
    """dm_control draws on a pool's thread, which is gone by the time that `atexit` runs.

    So an environment that is left open must be closed by the earlier hook that ends the pools.
    """
    envs: weakref.WeakSet[DmControl] = weakref.WeakSet()

    def close_all() -> None:
        for env in envs:
            env.close()

    importlib.import_module("concurrent.futures.thread")  # The latest hook runs first.
    threading._register_atexit(close_all)  # type: ignore[attr-defined]
    return envs


def find_task(name: str) -> tuple[Any, tuple[str, str]]:
    """dm_control's suite, and the domain and the task that `name` stands for."""
    require_extra(name, "dmc", "dm_control")
    choose_renderer()
    suite = importlib.import_module("dm_control.suite")
    tasks = {f"{PREFIX}{domain}-{task}": (domain, task) for domain, task in suite.ALL_TASKS}
    if (task := tasks.get(name.removesuffix("-v0"))) is None:
        raise InputError(f"There is no environment {name!r}.{did_you_mean(name, tasks)}")
    return suite, task
