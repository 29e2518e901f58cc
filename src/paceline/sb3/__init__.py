"""A drop-in for Stable-Baselines3's `PPO`: `from paceline.sb3 import PPO`."""

import importlib.util

from paceline.base.errors import missing_extra

if importlib.util.find_spec("stable_baselines3") is None:
    raise ModuleNotFoundError(str(missing_extra("paceline.sb3", "sb3")), name="stable_baselines3")

from paceline.sb3.algorithm import PPO

__all__ = ["PPO"]
