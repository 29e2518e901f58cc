"""Stable-Baselines3's `VecEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from paceline.envs.adapters.old_gym import convert_space


class Sb3VecEnv(VectorEnv[Any, Any, Any]):
    """A `VecEnv` is a vector environment in same-step mode, with a list for its infos."""

    def __init__(self, venv: Any) -> None:
        self.venv = venv
        self.num_envs = venv.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = convert_space(venv.observation_space)
        self.single_action_space = convert_space(venv.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.venv.seed(seed)
        observations = self.venv.reset()
        infos: dict[str, Any] = {}
        for index in range(self.num_envs):
            infos = self._add_info(infos, self._reset_info(index), index)
        return observations, infos

    def step(self, actions: Any) -> Any:
        if isinstance(actions, dict | tuple):
            actions = list(iterate(self.action_space, actions))
        observations, rewards, dones, each_info = self.venv.step(actions)
        truncated = np.zeros(self.num_envs, bool)
        infos: dict[str, Any] = {}
        for index, given in enumerate(each_info):
            info = dict(given)
            is_time_limit = info.pop("TimeLimit.truncated", False)
            if dones[index]:
                truncated[index] = is_time_limit
                final = {"final_obs": info.pop("terminal_observation", None), "final_info": info}
                info = {**final, **self._reset_info(index)}
            infos = self._add_info(infos, info, index)
        return observations, rewards, np.asarray(dones, bool) & ~truncated, truncated, infos

    def _reset_info(self, index: int) -> dict[str, Any]:
        infos = getattr(getattr(self.venv, "unwrapped", self.venv), "reset_infos", None)
        return infos[index] if infos else {}

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(self.venv.env_method(name, *args, **kwargs))

    def close_extras(self, **_: Any) -> None:
        self.venv.close()
