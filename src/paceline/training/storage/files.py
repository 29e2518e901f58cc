"""Policy files and checkpoints. A checkpoint adds the trainer's state and the time account."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from paceline.base.errors import InputError
from paceline.base.formats import damaged
from paceline.base.sb3_zips import refuse_sb3_zip
from paceline.envs.agents.grouping import Grouping
from paceline.runs.folder import RunFolder
from paceline.runs.tensors import (
    FORMAT_VERSION,
    TEAM_FORMAT_VERSION,
    Tensors,
    read_tensors,
    write_tensors,
)
from paceline.settings.config import Config, parse_config, run_config_text
from paceline.settings.multi_agent import RANDOM
from paceline.settings.schema import SchemaLookup
from paceline.timing.account import Account
from paceline.timing.data.stats import Count
from paceline.training.algorithm import Algorithm
from paceline.training.replay.segments import StoredReplay
from paceline.training.state import EpisodeStatistics
from paceline.training.storage.arrays import PolicyHeader, restore, store
from paceline.training.team_state import AgentGroup, RunState, TeamState

_LOAD_ADVICE = "Use {agent}.load, or paceline.load, which takes the files of any algorithm."


class Saved(NamedTuple):
    """The contents of a policy file or a checkpoint."""

    config: Config
    state: RunState
    registered_id: str | None
    account: Account | None = None
    """Only a checkpoint has one."""
    eval_return: float | None = None
    """Only a run's best policy has one."""
    replay: StoredReplay | None = None
    """Only a checkpoint has one, if its run saves a replay buffer."""
    lessons: Mapping[str, int] = {}
    """The lesson that each parameter with a curriculum has reached, if that is not its first."""


class _RunHeader(msgspec.Struct, omit_defaults=True):
    """What a file holds of the run as a whole. In JSON, its keys lie beside the other header's."""

    registered_id: str | None = None
    account: Account | None = None
    eval_return: float | None = None
    replay: StoredReplay | None = None
    lessons: dict[str, Count] = {}


class _Member(msgspec.Struct):
    """One policy of a team. The names of its arrays begin with its position and a slash."""

    name: str
    group: AgentGroup
    state: PolicyHeader


class _TeamHeader(msgspec.Struct):
    grouping: Grouping
    policies: list[_Member]
    steps: Count
    iteration: Count
    episodes: EpisodeStatistics


def write_saved(path: Path, saved: Saved) -> None:
    """Write a checkpoint if `saved` has an account, and otherwise a policy."""
    is_checkpoint = saved.account is not None
    header: PolicyHeader | _TeamHeader
    if isinstance(saved.state, TeamState):
        header, tensors = _store_team(saved.state, is_checkpoint)
        key, version = "team", TEAM_FORMAT_VERSION
    else:
        header, tensors = store(saved.state, is_checkpoint)
        key, version = "state", FORMAT_VERSION
    of_run = _RunHeader(
        saved.registered_id, saved.account, saved.eval_return, saved.replay, dict(saved.lessons)
    )
    both_headers = msgspec.to_builtins(header) | msgspec.to_builtins(of_run)
    texts = {
        "config": run_config_text(saved.config, {}),
        key: msgspec.json.encode(both_headers).decode(),
    }
    write_tensors(path, tensors, texts, version=version)


def _store_team(team: TeamState, is_checkpoint: bool) -> tuple[_TeamHeader, Tensors]:
    members = []
    tensors: Tensors = {}
    for position, (name, group) in enumerate(team.groups.items()):
        header, arrays = store(team.states[name], is_checkpoint)
        members.append(_Member(name, group, header))
        tensors |= {f"{position}/{key}": array for key, array in arrays.items()}
    return _TeamHeader(team.grouping, members, team.steps, team.iteration, team.episodes), tensors


def find_saved(path: Path, *, prefer_checkpoint: bool = False) -> Path:
    """The file to load, for the path of a policy file or a run folder that a user gave."""
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is an export. Name its run folder or policy file instead.")
    refuse_sb3_zip(path)
    under_runs = "runs" / path
    if not path.exists() and under_runs.exists():
        raise InputError(f"There is no {path}. Did you mean {under_runs}?")
    if not path.is_dir():
        return path
    folder = RunFolder(path)
    folder.require_run()
    return folder.checkpoint if prefer_checkpoint and folder.checkpoint.exists() else folder.policy


def read_saved_config(path: Path, schemas: SchemaLookup) -> Config:
    """Read a file's config, which says whose file it is."""
    _, texts = read_tensors(path)
    return parse_config(texts.get("config", ""), path, schemas)


def read_saved(path: Path, algorithm: Algorithm[Any], *, is_loading: bool = False) -> Saved:
    """Read a file of this algorithm. Nothing that the file names is imported or run.

    With `is_loading`, the error for another algorithm's file says how to load that.
    """
    tensors, texts = read_tensors(path)
    schemas = algorithm.schema.require_own
    if is_loading:
        schemas = functools.partial(schemas, advice=_LOAD_ADVICE)
    config = parse_config(texts.get("config", ""), path, schemas)
    text = texts.get("team", texts.get("state", ""))
    try:
        of_run = msgspec.json.decode(text, type=_RunHeader)
        state: RunState
        if "team" in texts:
            team_header = msgspec.json.decode(text, type=_TeamHeader)
            state = _restore_team(team_header, tensors, algorithm, config)
        else:
            header = msgspec.json.decode(text, type=PolicyHeader)
            state = restore(header, tensors, algorithm, config.all_settings())
        if of_run.replay is not None:
            of_run.replay.check(state.steps)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    return Saved(config, state, **msgspec.structs.asdict(of_run))


def _restore_team(
    header: _TeamHeader, tensors: Tensors, algorithm: Algorithm[Any], config: Config
) -> TeamState:
    """Raises `ValueError` if the tensors do not fit the header and the settings."""
    schema = algorithm.schema
    if "policies" not in schema.fields:
        raise ValueError(f"it holds many agents' policies, which {schema.class_name} never writes")
    arrays: defaultdict[str, Tensors] = defaultdict(dict)
    for key, array in tensors.items():
        prefix, _, name = key.partition("/")
        arrays[prefix][name] = array
    own_settings = config.all_settings()
    states = {}
    for position, member in enumerate(header.policies):
        settings = None
        if member.group.network is not None:
            settings = schema.settings_type(**schema.parse(member.group.network))
        elif header.grouping.fixed.get(member.group.label) != RANDOM:
            settings = own_settings.for_policy(member.group.label)
        states[member.name] = restore(member.state, arrays[str(position)], algorithm, settings)
    if not 0 < len(states) == len(header.policies):
        raise ValueError("it needs one policy or more, each with a name of its own")
    groups = {member.name: member.group for member in header.policies}
    return TeamState(
        header.grouping, groups, states, header.steps, header.iteration, header.episodes
    )
