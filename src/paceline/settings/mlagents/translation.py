"""Translate a whole trainer file: its behaviours, and its sections for the run."""

from typing import Any, NamedTuple

from paceline.base.errors import InputError, short_repr
from paceline.base.text import printable
from paceline.settings import references
from paceline.settings.fields import to_plain
from paceline.settings.mlagents import behaviors
from paceline.settings.mlagents.behaviors import EXTRINSIC
from paceline.settings.mlagents.layouts import DEFAULT, Keys, Sections, sections_of
from paceline.settings.mlagents.reader import Reader, as_table
from paceline.settings.schema import Schema, SchemaLookup
from paceline.settings.unity.options import ENGINE_SETTINGS, ENV_SETTINGS
from paceline.settings.unity.parameters import env_parameters
from paceline.settings.values import count

RECIPE = "ml-agents"
_MAX_BEHAVIORS = 100

# These keys have no effect on learning. They are grouped by the reason that the user is given.
_UNUSED = {
    "Not used, as every iteration is logged and one checkpoint is kept up to date": (
        "summary_freq",
        "checkpoint_interval",
        "keep_checkpoints",
        "even_checkpoints",
    ),
    "Not used, see --out and --resume": (
        "checkpoint_settings.",
        "output_path",
        "summary_path",
        "model_path",
    ),
    "Switched off in the file": (
        "memory_size",
        "sequence_length",
        "curiosity_strength",
        "curiosity_enc_size",
    ),
    "Not used by ML-Agents either": (
        f"{EXTRINSIC}.network_settings",
        f"{EXTRINSIC}.encoding_size",
        "gamma",
    ),
}
_UNUSED_OUTSIDE_UNITY = {
    "No meaning outside Unity": (
        "engine_settings.",
        "env_settings.",
        "goal_conditioning_type",
        "framework",
        "debug",
    ),
}
_UNUSED_IN_UNITY = {
    "Not used, as a goal is an observation like any other": ("goal_conditioning_type",),
    "Not used, as a player that fails stops the run with a checkpoint": (
        "env_settings.max_lifetime_restarts",
        "env_settings.restarts_rate_limit_n",
        "env_settings.restarts_rate_limit_period_s",
    ),
    "Not used, as another environment was named": ("env_settings.env_path",),
    "Only for ML-Agents' own trainer": ("framework", "debug"),
}
_UNUSED_BY_SAC = {
    "Not used by SAC here": (
        "time_horizon",
        "vis_encode_type",
        "reward_signal_steps_per_update",
    ),
}
_ONLY_IN_A_SAVED_FILE = "checkpoint_settings.load_model"
_NOT_CHOSEN = {"no_graphics": False, "base_port": 5005, "timeout_wait": 60}
"""These are ML-Agents' defaults where paceline has better ones."""
_RECIPE_ADDS = {"ppo": "swish, clipped values and unclipped gradients", "sac": "swish"}
_DIFFERENCES = {
    "ppo": "advantages are standardised by minibatch, an LSTM comes before the hidden layers",
    "sac": "there is no value network, the first steps are random",
}


class Translation(NamedTuple):
    """A trainer file in paceline's terms."""

    schema: Schema
    env: str | None
    """The file's own build, unless the user named an environment."""
    settings: dict[str, Any]
    steps: int
    rollout_size: int | None
    """PPO's `buffer_size`: the steps in a rollout, summed over all environments."""
    behavior_steps: dict[str, int] | None
    """For a Unity game, the `max_steps` of each section of an ML-Agents file."""
    notes: tuple[str, ...]
    """The lines that tell the user what became of each key."""


class _Behavior(NamedTuple):
    reader: Reader
    steps: int
    rollout_size: int | None
    unused_keys: dict[str, list[str]]
    """By the reason that they are not used."""


def translate(
    data: dict[Any, Any], file_name: str, behavior: Any, env: Any, schemas: SchemaLookup
) -> Translation:
    """A Unity game gets the section of each behaviour, unless `behavior` chooses one for all.

    Any other environment gets one section, and `behavior` may be None if there is only one.
    """
    sections = sections_of(data)
    own_env = _pop_build(sections) if env is None else None
    is_unity = references.is_unity(own_env or env)
    takes_all = is_unity and behavior is None
    names = sections.all_names() if takes_all else [sections.choose(behavior)]
    if len(names) > _MAX_BEHAVIORS:
        raise InputError(f"it has more than {_MAX_BEHAVIORS} behaviours, which is the limit.")
    keys = {name: sections.keys_of(name) for name in names}
    schema = _schema_for(keys, schemas)
    read = {name: _read(keys[name], schema, is_unity, name, len(keys) > 1) for name in keys}
    first = next(iter(read.values()))
    settings = dict(first.reader.settings)
    if "env_parameters" in settings and not takes_all:
        _let_every_episode_count(settings["env_parameters"])
    if takes_all and schema.algorithm == "ppo":
        settings["policy_settings"] = {name: _differences(read[name], first) for name in read}
    return Translation(
        schema,
        own_env,
        settings,
        steps=first.steps,
        rollout_size=first.rollout_size,
        behavior_steps={name: each.steps for name, each in read.items()} if takes_all else None,
        notes=_notes(file_name, read),
    )


def _pop_build(sections: Sections) -> str | None:
    path = sections.of_run.pop("env_settings.env_path", None)
    return None if path is None else references.unity_build(str(path))


def _schema_for(keys: dict[str, Keys], schemas: SchemaLookup) -> Schema:
    """Remove `trainer_type` from the keys, and for SAC also every behaviour but its one."""
    named = [name for name in keys if name != DEFAULT] or [DEFAULT]
    algorithms = {name: behaviors.pop_trainer(own) for name, own in keys.items()}
    algorithm = algorithms[named[0]]
    if "sac" in algorithms.values() and len(keys) > 1:
        if len(named) > 1:
            raise InputError(
                f"it has the behaviours {short_repr(named)}, but SAC trains a single one. Use PPO "
                "for all of them. If the game has only one, choose its section with --behavior."
            )
        del keys[DEFAULT]
    schema = schemas(None)
    if schema.algorithm != algorithm:
        schema = schemas(algorithm)
    if schema.algorithm != algorithm:
        raise InputError(
            f"it is an ML-Agents file for {algorithm.upper()}, which {schema.class_name} cannot "
            f"follow. Use {algorithm.upper()} (--algo {algorithm}), or give {schema.class_name} "
            "its settings by paceline's names."
        )
    return schema


def _read(keys: Keys, schema: Schema, is_unity: bool, name: str, is_among_many: bool) -> _Behavior:
    reader = Reader(keys, schema)
    try:
        steps, rollout_size = behaviors.read_behavior(reader)
        _read_run_sections(reader, is_unity)
        unused_keys = reader.unused_keys(_reasons(schema, is_unity))
    except InputError as error:
        if not is_among_many:
            raise
        raise InputError(f"for the behaviour {short_repr(name)}, {error}") from None
    return _Behavior(reader, steps, rollout_size, unused_keys)


def _read_run_sections(reader: Reader, is_unity: bool) -> None:
    reader.rename("torch_settings.device", "device", None)
    n_envs = reader.take("env_settings.num_envs", count(1, 65_536), 1)
    if n_envs > 1:
        reader.set("n_envs", n_envs)
    seed = reader.take("env_settings.seed", count(-1), -1)  # To ML-Agents, -1 means no seed.
    if seed >= 0:
        reader.set("seed", seed)
    parameters = reader.take("environment_parameters", env_parameters, {})
    if parameters:
        reader.settings["env_parameters"] = parameters
        reader.rows.append(("environment_parameters", f"env_parameters: {', '.join(parameters)}"))
    if is_unity:
        _read_player_options(reader)


def _let_every_episode_count(parameters: dict[str, Any]) -> None:
    """Where one section serves all agents, its name is not that of any behaviour."""
    for parameter in parameters.values():
        for lesson in parameter.get("curriculum", ()) if isinstance(parameter, dict) else ():
            lesson.get("completion_criteria", {}).pop("behavior", None)


def _read_player_options(reader: Reader) -> None:
    # The file that ML-Agents saves with a run lists every key, also those that nobody chose.
    is_saved = _ONLY_IN_A_SAVED_FILE in reader.remaining
    options = {}
    for section, parsers in (("engine_settings", ENGINE_SETTINGS), ("env_settings", ENV_SETTINGS)):
        for name, parser in parsers.items():
            value = reader.take(f"{section}.{name}", parser, None)
            if value is not None and not (is_saved and _NOT_CHOSEN.get(name) == value):
                options[name] = value
                reader.add_row(f"env_kwargs.{name}", value)
    if options:
        reader.settings["env_kwargs"] = options


def _reasons(schema: Schema, is_unity: bool) -> dict[str, tuple[str, ...]]:
    of_env = _UNUSED_IN_UNITY if is_unity else _UNUSED_OUTSIDE_UNITY
    return of_env | _UNUSED | (_UNUSED_BY_SAC if schema.algorithm == "sac" else {})


def _differences(own: _Behavior, first: _Behavior) -> dict[str, Any]:
    """The settings in which a behaviour differs from the first, whose settings are the run's."""

    def plain(behavior: _Behavior) -> dict[str, Any]:
        settings = behavior.reader.schema.settings_type(**behavior.reader.settings)
        return to_plain(settings) | {"update_every": behavior.rollout_size}

    of_run = plain(first)
    # Workers overlap for all policies or for none.
    return {
        name: value
        for name, value in plain(own).items()
        if value != of_run[name] and name != "overlap"
    }


def _notes(file_name: str, read: dict[str, _Behavior]) -> tuple[str, ...]:
    (first_name, first), *others = read.items()
    schema = first.reader.schema
    lines = [
        f"{file_name} is an ML-Agents trainer file. Behaviour {printable(first_name)}, before any "
        "flags:",
        *as_table(first.reader.rows),
    ]
    for name, other in others:
        rows = [row for row in other.reader.rows if row not in first.reader.rows]
        whose = "Any other behaviour" if name == DEFAULT else f"Behaviour {printable(name)}"
        lines += [f"{whose} has the same{', except for:' if rows else '.'}", *as_table(rows)]
    if others:
        lines.append("The budget is the sum of max_steps over the behaviours at the game's start.")
    adds = _RECIPE_ADDS[schema.algorithm]
    lines.append(f"The recipe {RECIPE} adds {adds}, unless --recipe names another.")
    unused: dict[str, dict[str, None]] = {}
    for behavior in read.values():
        for reason, keys in behavior.unused_keys.items():
            unused.setdefault(reason, {}).update(dict.fromkeys(keys))
    lines += [f"{reason}: {printable(', '.join(keys))}." for reason, keys in unused.items()]
    differences = _DIFFERENCES[schema.algorithm]
    return (*lines, f"Still unlike ML-Agents: {differences}, and more. See docs/ml-agents.md.")
