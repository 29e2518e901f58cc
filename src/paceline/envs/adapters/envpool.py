"""Present a pool of envpool's as an ordinary Gymnasium vector environment.

A pool is nearly one already. But its `observation_space` and `action_space` are those of a single
environment, its `spec` is not Gymnasium's, and its `reset` warns of a seed.
"""

from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from paceline.base.errors import InputError


def is_pool(env: object) -> bool:
    return any(each.__module__ == "envpool.python.envpool" for each in type(env).__mro__)


def require_usable_pool(pool: Any) -> None:
    if hasattr(pool, "observation_spec"):
        raise InputError("This pool has dm_env's interface. Make it with envpool.make_gymnasium.")
    if pool.is_async:
        raise InputError(
            f"This pool returns {pool.config['batch_size']} of its {len(pool)} environments at a "
            "time, but paceline steps them all together. Make it without batch_size."
        )
    if pool.config["max_num_players"] > 1:
        raise InputError("This pool has several players in each game. Make it with only one.")


class Pool(VectorEnv[Any, Any, Any]):
    """The pool keeps the seed that it was made with."""

    autoreset_mode = AutoresetMode.NEXT_STEP

    def __init__(self, pool: Any) -> None:
        require_usable_pool(pool)
        self.env = pool
        self.num_envs = len(pool)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = pool.observation_space
        self.single_action_space = pool.action_space
        self.observation_space = batch_space(pool.observation_space, self.num_envs)
        self.action_space = batch_space(pool.action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(options=options)

    def step(self, actions: Any) -> Any:
        return self.env.step(actions)

    def close_extras(self, **_: Any) -> None:
        self.env.close()
