"""Stable-Baselines3's `VecEnv`."""

import numbers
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
        return observations, _by_key(list(map(self._reset_info, range(self.num_envs))))

    def step(self, actions: Any) -> Any:
        if isinstance(actions, dict | tuple):
            actions = list(iterate(self.action_space, actions))
        observations, rewards, dones, each_info = self.venv.step(actions)
        truncated = np.zeros(self.num_envs, bool)
        infos = []
        for index, given in enumerate(each_info):
            info = dict(given)
            is_time_limit = info.pop("TimeLimit.truncated", False)
            if dones[index]:
                truncated[index] = is_time_limit
                final = {"final_obs": info.pop("terminal_observation", None), "final_info": info}
                info = {**final, **self._reset_info(index)}
            infos.append(info)
        return (
            observations,
            rewards,
            np.asarray(dones, bool) & ~truncated,
            truncated,
            _by_key(infos),
        )

    def _reset_info(self, index: int) -> dict[str, Any]:
        infos = getattr(getattr(self.venv, "unwrapped", self.venv), "reset_infos", None)
        return infos[index] if infos else {}

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(self.venv.env_method(name, *args, **kwargs))

    def close_extras(self, **_: Any) -> None:
        self.venv.close()


def _by_key(infos: list[dict[str, Any]]) -> dict[str, Any]:
    """Gymnasium's layout. Only numbers are stacked: SB3's infos may hold arrays of any length."""
    merged = {}
    for key in {key: None for info in infos for key in info}:
        values = [info.get(key, 0) for info in infos]
        is_numeric = key != "final_obs" and all(
            isinstance(each, numbers.Number | np.bool_) for each in values
        )
        merged[key] = (
            np.array(values)
            if is_numeric
            else np.fromiter((info.get(key) for info in infos), object)
        )
        merged[f"_{key}"] = np.array([key in info for info in infos])
    return merged
