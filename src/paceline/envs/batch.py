"""Open a batch of environments."""

import contextlib
import os
from typing import Any

from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError
from paceline.envs.dialects import AnyEnv, core_of, refuse_normalizers
from paceline.envs.layout import Spaces, describe_spaces, differences
from paceline.envs.make import EnvSource
from paceline.envs.single_batch import SingleBatch
from paceline.envs.transitions import EnvBatch, EnvInfo
from paceline.envs.vector_batch import VectorBatch


def open_batch(source: EnvSource, indices: range, *, allow_vector: bool = True) -> EnvBatch:
    """Make the environments with those numbers. A vector environment brings its own count."""
    owned = not source.is_instance
    with contextlib.ExitStack() as on_failure:
        envs: list[Any] = []
        for index in indices:
            if envs and not owned:
                raise InputError(
                    f"n_envs={len(indices)} needs {len(indices)} environments, but env is one "
                    "instance. Pass its id or a function that makes one."
                )
            env = (
                source.open_atari(len(indices))
                if source.is_atari
                else source.open(index, is_ours=True)
            )
            if owned:
                on_failure.callback(env.close)
            refuse_normalizers(env)
            if envs and core_of(env) is core_of(envs[-1]):
                raise InputError(
                    f"{source.label} returned the same environment twice. "
                    "It must make a new one each time it is called."
                )
            envs.append(env)
            if isinstance(env, VectorEnv):
                break
        spaces = spaces_of(envs[0])
        for index, env in zip(indices[1:], envs[1:], strict=False):
            require_alike(spaces, spaces_of(env), index)
        spec = getattr(envs[0].unwrapped, "spec", None)
        cores = frozenset((os.getpid(), id(core_of(env))) for env in envs)
        info = EnvInfo(spaces, getattr(envs[0], "num_envs", 0), getattr(spec, "id", None), cores)
        batch: EnvBatch
        if not isinstance(envs[-1], VectorEnv):
            batch = SingleBatch(envs, info._replace(n_envs=len(envs)), indices, source.label, owned)
        elif (allow_vector or source.is_atari) and len(envs) == 1:
            batch = VectorBatch(envs[0], info, indices.start, source.label, owned)
        else:
            raise InputError(
                f"{source.label} returns a vector environment, which cannot be spread over "
                "workers. Pass a function that makes one environment, and n_envs."
            )
        on_failure.pop_all()
        return batch


def spaces_of(env: AnyEnv) -> Spaces:
    if isinstance(env, VectorEnv):
        return describe_spaces(env.single_observation_space, env.single_action_space)
    return describe_spaces(env.observation_space, env.action_space)


def require_alike(first: Spaces, other: Spaces, index: int) -> None:
    if lines := differences(first, other):
        raise InputError(f"Environment {index} differs from the first: {'; '.join(lines)}.")
