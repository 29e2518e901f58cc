"""Pick an environment's entry from a file of RL Zoo's, and explain its translation to the user."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.text import printable
from paceline.settings.fields import Field
from paceline.settings.recipes import PLAIN_RECIPE, atari_game
from paceline.settings.yaml_text import load_yaml
from paceline.settings.zoo.entry import ONLY_PPO_TAKES_IMAGES, Entry, Row, is_linear_schedule

_ALGORITHMS = (
    *("a2c", "ars", "crossq", "ddpg", "her", "ppo_lstm", "qrdqn", "tqc", "trpo"),
    *("ppo", "sac", "td3", "dqn"),
)
"""RL Zoo names a file after each of these."""
_KEYS_THAT_NEED_TRANSLATING = ("normalize", "policy_kwargs", "env_wrapper")
_MAX_ENTRY_KEYS = 100
_SAVED_ENTRY_TAG = "!!python/object/apply:collections.OrderedDict"


class Translation(NamedTuple):
    settings: dict[str, Any]
    """They are checked but not parsed, and include `steps` if the entry has a budget."""
    notes: tuple[str, ...]


def is_zoo_file(data: dict[Any, Any]) -> bool:
    """Every entry of RL Zoo's has a budget and a policy, though a user's own may lack one."""
    entries = (entry for key, entry in data.items() if key not in ("env_kwargs", "env-kwargs"))
    return any(
        isinstance(each, dict) and ("n_timesteps" in each or isinstance(each.get("policy"), str))
        for each in entries
    )


def algorithm_of(path: Path) -> str | None:
    """The algorithm that is a word of the file's name, as in `sac.yml` and `my_sac.yml`.

    RL Zoo saves a run's entry as `ALGORITHM/RUN/ENVIRONMENT/config.yml`.
    """
    parts = path.absolute().parts
    name = parts[-4] if path.name == "config.yml" and len(parts) > 3 else path.stem
    match = re.search(rf"(?<![a-z])({'|'.join(_ALGORITHMS)})(?![a-z])", name.lower())
    return None if match is None else match[1]


def load_saved_entry(text: str, label: str) -> dict[str, Any] | None:
    """Read the `config.yml` of a run of RL Zoo's as a file with one entry. Otherwise give None."""
    if not text.startswith(_SAVED_ENTRY_TAG):
        return None
    match load_yaml(text.removeprefix(_SAVED_ENTRY_TAG), label):
        case [list(pairs)] if all(isinstance(each, list) and len(each) == 2 for each in pairs):
            return {"default": {str(key): value for key, value in pairs}}
    raise InputError(f"{label} begins as RL Zoo's config.yml does, but holds no settings.")


def translate(
    data: dict[Any, Any], path: Path, env: Any, algorithm: str, fields: Mapping[str, Field]
) -> Translation:
    name = _entry_name(data, env)
    keys = data[name]
    if not isinstance(keys, dict) or len(keys) > _MAX_ENTRY_KEYS:
        raise InputError(
            f"its entry {short_repr(name)} must hold up to {_MAX_ENTRY_KEYS} `name: value` lines."
        )
    keys = {str(key): value for key, value in keys.items()}
    rows = Entry(keys, fields, bool(atari_game(env))).rows()
    settings = {name: value for row in rows for name, value in row.settings.items()}
    refused = [row for row in rows if row.is_refused]
    if refused:
        command = _command(env, algorithm, settings)
        if any(row.remark == ONLY_PPO_TAKES_IMAGES for row in refused):
            command = _command(env, "ppo", {})
        lines = [
            f"its entry {short_repr(name)} has what paceline lacks.",
            *(printable(f"  {row.source} ({row.remark})") for row in refused),
            "To train without that, which the other values were not tuned for, take it out, or run "
            "this with any flags of your own:",
            f"  {printable(command)}",
            "To keep it, run RL Zoo on the drop-ins: python -m paceline.sb3 -m rl_zoo3.train ...",
        ]
        raise InputError("\n".join(lines))
    heading = (
        f"{path.name} is a file of RL Zoo's. Its entry {name} goes over {algorithm.upper()}'s "
        f"recipe {PLAIN_RECIPE}, before any flags:"
    )
    return Translation(settings, (printable(heading), *_table(rows)))


def refuse_zoo_keys(given: dict[str, Any], fields: Mapping[str, Field]) -> None:
    """Raise if a file of our own kind has keys of RL Zoo's, and give all their replacements."""
    has_schedule = any(is_linear_schedule(key, value) for key, value in given.items())
    if not has_schedule and not any(key in given for key in _KEYS_THAT_NEED_TRANSLATING):
        return
    keys = {key: value for key, value in given.items() if key not in ("env", "steps", "recipe")}
    rows = Entry(keys, fields, bool(atari_game(given.get("env")))).rows()
    changed = [row for row in rows if not row.settings or not _is_among(row.settings, given)]
    raise InputError(
        "\n".join(["it has keys of SB3's or RL Zoo's. Write these instead:", *_table(changed)])
    )


def _is_among(settings: Mapping[str, Any], given: dict[str, Any]) -> bool:
    return all(name in given and given[name] is value for name, value in settings.items())


def _entry_name(data: dict[Any, Any], env: Any) -> str:
    """RL Zoo takes the id's own entry, or else `atari` for a game, or else `default`."""
    if env is None:
        raise InputError("it has an entry for each environment, so name the one to train.")
    spec = getattr(getattr(env, "unwrapped", None), "spec", None)
    env_id = env.rpartition(":")[2] if isinstance(env, str) else getattr(spec, "id", None)
    versions = [key for key in data if re.fullmatch(rf"{re.escape(str(env_id))}-v\d+", str(key))]
    latest = max(versions, key=lambda key: (len(key), key), default=None)  # The id may have none.
    is_game = atari_game(env_id) or str(env).startswith("ale_py:")
    for name in (env_id, latest, "atari" if is_game else None, "default"):
        if name is not None and name in data:
            return str(name)
    subject = "an environment without an id" if env_id is None else short_repr(env_id)
    raise InputError(
        f"it has no entry for {subject}, and none called default. Add one."
        + did_you_mean(env_id, map(str, data))
    )


def _table(rows: list[Row]) -> list[str]:
    width = min(40, max((len(row.source) for row in rows), default=0))
    lines = []
    for row in rows:
        outcome = ", ".join(f"{name}: {_as_text(value)}" for name, value in row.settings.items())
        lines.append(printable(f"  {row.source:<{width}}  ->  {outcome or _why_none(row)}"))
    return lines


def _why_none(row: Row) -> str:
    return f"{'not supported' if row.is_refused else 'nothing'}: {row.remark}"


def _as_text(value: Any) -> str:
    """Write a value so that a flag and a YAML file both read it back."""
    return value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)


def _command(env: Any, algorithm: str, settings: dict[str, Any]) -> str:
    words = ["paceline", "train", env if isinstance(env, str) else "ENV"]
    recipe = {"recipe": PLAIN_RECIPE} if settings else {}
    for name, value in {"algo": algorithm, **recipe, **settings}.items():
        words.append(f"--{name.replace('_', '-')}={_as_text(value)}")
    return shlex.join(words)
