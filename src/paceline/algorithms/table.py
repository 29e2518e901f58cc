"""The table of algorithms. An algorithm's code is imported only when it is asked for."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings.schema import Schema

if TYPE_CHECKING:
    from paceline.training.agent import Agent


class Entry(NamedTuple):
    """Where an algorithm's parts are, as `module:name`."""

    schema: str
    """Its `Schema`, which is quick to import, for `--help`, reports and the viewer."""
    agent: str
    """Its subclass of `Agent`."""


ALGORITHMS = {
    "ppo": Entry("paceline.algorithms.ppo.settings:SCHEMA", "paceline.algorithms.ppo.agent:PPO"),
    "sac": Entry("paceline.algorithms.sac.settings:SCHEMA", "paceline.algorithms.sac.agent:SAC"),
    "td3": Entry("paceline.algorithms.td3.settings:SCHEMA", "paceline.algorithms.td3.agent:TD3"),
    "dqn": Entry("paceline.algorithms.dqn.settings:SCHEMA", "paceline.algorithms.dqn.agent:DQN"),
}
_DEFAULT = "ppo"


def schema_of(algorithm: str | None = None) -> Schema:
    """The `SchemaLookup` that knows every algorithm."""
    return cast(Schema, resolve_name(_entry(algorithm).schema))


def all_schemas() -> list[Schema]:
    return [schema_of(name) for name in ALGORITHMS]


def agent_type(algorithm: str | None = None) -> "type[Agent]":
    return cast("type[Agent]", resolve_name(_entry(algorithm).agent))


def agent_type_for(path: Path, prefer_checkpoint: bool = False) -> "type[Agent]":
    """The class that wrote a policy file or a run folder."""
    from paceline.training.storage.files import find_saved, read_saved_config  # It imports NumPy.

    file = find_saved(path, prefer_checkpoint=prefer_checkpoint)
    return agent_type(read_saved_config(file, schema_of).schema.algorithm)


def load(path: str | os.PathLike[str], env: Any = None, **settings: Any) -> "Agent":
    """Read a policy file or a run folder of any algorithm, and return an agent of its class.

    The arguments are those of `PPO.load`. Nothing that the file names is imported or run.
    """
    from paceline.base.paths import as_path

    file = as_path(path, "path")
    return agent_type_for(file, prefer_checkpoint=env is not None).load(file, env, **settings)


def _entry(algorithm: object) -> Entry:
    name = _DEFAULT if algorithm is None else str(algorithm).strip().lower()
    if name not in ALGORITHMS:
        raise InputError(
            f"There is no algorithm {short_repr(algorithm)}. "
            f"This version has {', '.join(ALGORITHMS)}.{did_you_mean(name, ALGORITHMS)}"
        )
    return ALGORITHMS[name]
