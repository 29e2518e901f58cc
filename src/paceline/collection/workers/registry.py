"""Send Gymnasium's registry to a worker, which starts with only the built-in environments."""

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
    """Pickle each registration separately, so that a bad one does not affect the others."""
    packed = {}
    for name, spec in gym.registry.items():
        sendable: Any = copy.copy(spec)
        try:
            if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
                # A worker cannot import the user's script, so send the object and not its name.
                sendable.entry_point = load_env_creator(spec.entry_point)
            packed[name] = cloudpickle.dumps(sendable)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            packed[name] = cloudpickle.dumps(_failing_spec(name, error))
    return packed


def unpack_registrations(packed: dict[str, bytes]) -> None:
    """Add the result of `pack_registrations` to this process's registry."""
    # A module that registers an environment on import will do so again here.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    specs = {}
    for name, data in packed.items():
        try:
            specs[name] = pickle.loads(data)
        except (ImportError, AttributeError) as error:
            specs[name] = _failing_spec(name, error)
    gym.registry.update(specs)


def _failing_spec(name: str, error: Exception) -> EnvSpec:
    """Replace a registration that cannot be sent. It raises only if that environment is made."""
    return EnvSpec(name, functools.partial(_raise_not_sendable, name, str(error)))


def _raise_not_sendable(name: str, cause: str, /, **_: Any) -> NoReturn:
    raise InputError(f"The registration of {name} cannot be sent to a worker: {cause}.")
