"""Present a `VecEnv` of Stable-Baselines3 as a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from paceline.envs.adapters.old_gym import convert_space
from paceline.envs.vector_info import merge_infos


class Sb3VecEnv(VectorEnv[Any, Any, Any]):
    """An adapter for a `VecEnv`, which resets as Gymnasium's same-step autoreset mode does."""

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
        infos = [self._reset_info(index) for index in range(self.num_envs)]
        return observations, merge_infos(infos)

    def step(self, actions: Any) -> Any:
        if isinstance(actions, dict | tuple):  # A `VecEnv` takes one action for each environment.
            actions = list(iterate(self.action_space, actions))
        observations, rewards, dones, sb3_infos = self.venv.step(actions)
        truncated = np.zeros(self.num_envs, bool)
        infos = []
        for index, sb3_info in enumerate(sb3_infos):
            info = dict(sb3_info)
            is_time_limit = info.pop("TimeLimit.truncated", False)
            if dones[index]:
                truncated[index] = is_time_limit
                final = {"final_obs": info.pop("terminal_observation", None), "final_info": info}
                info = {**final, **self._reset_info(index)}
            infos.append(info)
        terminated = np.asarray(dones, bool) & ~truncated
        return observations, rewards, terminated, truncated, merge_infos(infos)

    def _reset_info(self, index: int) -> dict[str, Any]:
        """Return the `info` of an environment's latest reset, which a `VecEnv` keeps aside."""
        infos = getattr(getattr(self.venv, "unwrapped", self.venv), "reset_infos", None)
        return infos[index] if infos else {}

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(self.venv.env_method(name, *args, **kwargs))

    def close_extras(self, **_: Any) -> None:
        self.venv.close()
