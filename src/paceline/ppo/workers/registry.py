"""Carry Gymnasium registrations to a worker, which starts with only Gymnasium's own."""

import copy
import functools
import pickle
import warnings
from typing import Any, NoReturn

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline.base.errors import InputError


def pack_registrations() -> dict[str, bytes]:
    packed = {}
    for name, spec in gym.registry.items():
        sent: Any = copy.copy(spec)
        try:
            if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
                sent.entry_point = load_env_creator(spec.entry_point)  # A worker has no __main__.
            packed[name] = cloudpickle.dumps(sent)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            packed[name] = cloudpickle.dumps(_refusal(name, error))
    return packed


def unpack_registrations(packed: dict[str, bytes]) -> None:
    # A module that registers on import will do so again here.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    specs = {}
    for name, data in packed.items():
        try:
            specs[name] = pickle.loads(data)
        except (ImportError, AttributeError) as error:
            specs[name] = _refusal(name, error)
    gym.registry.update(specs)


def _refusal(name: str, error: Exception) -> EnvSpec:
    """A registration that did not travel matters only if the worker makes that environment."""
    return EnvSpec(name, functools.partial(_refuse, name, str(error)))


def _refuse(name: str, cause: str, /, **_: Any) -> NoReturn:
    raise InputError(f"The registration of {name} cannot be sent to a worker: {cause}.")
