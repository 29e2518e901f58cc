"""Reinforcement learning at the pace of your environment.

The names in `__all__`, here and in `report`, `bench` and `sb3`, are public; all else is private.
They load on first use, so importing the package loads neither NumPy nor Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from paceline.base.version import __version__ as __version__

if TYPE_CHECKING:
    from paceline.algorithms.dqn.agent import DQN
    from paceline.algorithms.ppo.agent import PPO
    from paceline.algorithms.sac.agent import SAC
    from paceline.algorithms.table import load
    from paceline.algorithms.td3.agent import TD3
    from paceline.envs.make import make
    from paceline.envs.rollout import rollout
    from paceline.envs.timer import Timer
    from paceline.profiler.block import profile
    from paceline.profiler.racing.race import race
    from paceline.runs.frames.stream import Stream
    from paceline.timing.spans import span
    from paceline.viewer.serving import watch

__all__ = [
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Stream",
    "Timer",
    "load",
    "make",
    "profile",
    "race",
    "rollout",
    "span",
    "watch",
]

_HOMES = {
    "DQN": "paceline.algorithms.dqn.agent",
    "PPO": "paceline.algorithms.ppo.agent",
    "SAC": "paceline.algorithms.sac.agent",
    "TD3": "paceline.algorithms.td3.agent",
    "Stream": "paceline.runs.frames.stream",
    "Timer": "paceline.envs.timer",
    "load": "paceline.algorithms.table",
    "make": "paceline.envs.make",
    "profile": "paceline.profiler.block",
    "race": "paceline.profiler.racing.race",
    "rollout": "paceline.envs.rollout",
    "span": "paceline.timing.spans",
    "watch": "paceline.viewer.serving",
}

if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> Any:
        if name in ("bench", "report", "sb3"):
            return import_module(f"paceline.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'paceline' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
