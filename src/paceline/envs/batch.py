"""Make the environments of a run or a worker, and put them in a batch."""

import contextlib
import os
from typing import Any

from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError
from paceline.envs.adapters.detection import AnyEnv, innermost, refuse_normalizers
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.agents.interface import AgentEnv
from paceline.envs.make import EnvSource
from paceline.envs.spaces.comparing import differences
from paceline.envs.spaces.layout import Spaces, describe_spaces
from paceline.envs.stepping.single_batch import SingleBatch
from paceline.envs.stepping.transitions import EnvBatch, EnvInfo
from paceline.envs.stepping.vector_batch import VectorBatch

AnyBatch = EnvBatch | AgentBatch


def open_batch(source: EnvSource, indices: range, *, allow_vector: bool = True) -> AnyBatch:
    """Make a batch of the environments that have these `indices` within the run.

    If `source` gives a vector environment, that is the whole batch, whatever its size. A worker
    passes `allow_vector=False`, which refuses any vector environment but Atari's.
    """
    owns_envs = not source.is_instance
    with contextlib.ExitStack() as on_failure:
        envs = _open_envs(source, indices, on_failure)
        batch: AnyBatch
        if isinstance(envs[0], AgentEnv):
            batch = AgentBatch(envs, indices, source.label, owns_envs, source.reads_state)
            on_failure.pop_all()
            return batch
        info = _describe_envs(envs, indices, source.grids_are_images)
        if not isinstance(envs[-1], VectorEnv):
            batch = SingleBatch(envs, info, indices, source.label, owns_envs)
        elif (allow_vector or source.is_atari) and len(envs) == 1:
            batch = VectorBatch(envs[0], info, indices.start, source.label, owns_envs)
        else:
            raise InputError(
                f"{source.label} returns a vector environment, which cannot be spread over "
                "workers. Pass a function that makes one environment, and n_envs."
            )
        on_failure.pop_all()
        return batch


def _open_envs(source: EnvSource, indices: range, on_failure: contextlib.ExitStack) -> list[Any]:
    """Make an environment for each index, but stop at a vector environment.

    `on_failure` is told to close each environment that paceline made.
    """
    envs: list[Any] = []
    for index in indices:
        if envs and source.is_instance:
            raise InputError(
                f"n_envs={len(indices)} needs {len(indices)} environments, but env is one "
                "instance. Pass its id or a function that makes one. If a recipe set n_envs, "
                "n_envs=1 overrides it."
            )
        env: AnyEnv | AgentEnv
        if source.is_atari:
            env = source.open_atari(len(indices))
        else:
            env = source.open_any(index, skip_order_check=True)
        if not source.is_instance:
            on_failure.callback(env.close)
        refuse_normalizers(env)
        if envs and innermost(env) is innermost(envs[-1]):
            raise InputError(
                f"{source.label} returned the same environment twice. "
                "It must make a new one each time it is called."
            )
        envs.append(env)
        if isinstance(env, VectorEnv):
            break
    return envs


def _describe_envs(envs: list[Any], indices: range, grids_are_images: bool) -> EnvInfo:
    """Describe the environments, and refuse them if their spaces differ."""
    first = envs[0]
    spaces = spaces_of(first, grids_are_images)
    for index, env in zip(indices[1:], envs[1:], strict=False):
        require_same_spaces(spaces, spaces_of(env, grids_are_images), index)
    n_envs = first.num_envs if isinstance(first, VectorEnv) else len(envs)
    spec = getattr(first.unwrapped, "spec", None)
    identities = frozenset((os.getpid(), id(innermost(env))) for env in envs)
    return EnvInfo(spaces, n_envs, getattr(spec, "id", None), identities)


def spaces_of(env: AnyEnv, grids_are_images: bool = False) -> Spaces:
    """Describe the spaces of an environment, or of one environment within a vector."""
    if isinstance(env, VectorEnv):
        return describe_spaces(
            env.single_observation_space, env.single_action_space, grids_are_images
        )
    return describe_spaces(env.observation_space, env.action_space, grids_are_images)


def require_same_spaces(first: Spaces, other: Spaces, index: int) -> None:
    """Refuse environment `index` if its spaces, `other`, differ from those of the first."""
    if lines := differences(first, other):
        raise InputError(f"Environment {index} differs from the first: {'; '.join(lines)}.")
