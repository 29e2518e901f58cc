"""Settings files: those that people write, and the `config.yaml` that a run writes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, short_repr
from paceline.base.formats import check_version
from paceline.base.sb3_zips import refuse_sb3_zip
from paceline.base.text import read_text
from paceline.settings import mlagents, yaml_text
from paceline.settings.common import UNNAMED_ATARI_PROTOCOL, Settings
from paceline.settings.recipes import PLAIN_RECIPE, atari_game
from paceline.settings.schema import UNNAMED_ALGORITHM, Schema, SchemaLookup
from paceline.settings.values import count, parse
from paceline.settings.zoo import files as zoo

FORMAT_VERSION = 1
ENV_DIGEST = "env_file"
"""Under `versions`, this key holds a hash of the file that defines the environment."""
_KEYS_OF_RUNS_ONLY = ("format_version", "versions", "hardware")


@dataclass(frozen=True)
class Config:
    """What a settings file says. What it leaves out is None, or absent from `settings`."""

    schema: Schema
    env: str | None = None
    steps: int | None = None
    recipe: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The parsed values of the settings that the file gives."""
    is_from_run: bool = False
    """Whether a run wrote the file, as the record of its settings."""
    rollout_size: int | None = None
    """ML-Agents' way to give `n_steps`: the steps of a rollout over all environments."""
    behavior_steps: dict[str, int] | None = None
    """For a Unity game, the `max_steps` of each section of an ML-Agents file."""
    notes: tuple[str, ...] = ()
    """Sentences that tell the user how a file of ML-Agents' or RL Zoo's was understood."""
    env_digest: str | None = field(default=None, compare=False)
    """In a run's `config.yaml`, the hash of the environment's file, if it has one."""

    def all_settings(self) -> Settings:
        """The file's settings, with the defaults for the rest."""
        return self.schema.settings_type(**self.settings)

    def to_plain(self) -> dict[str, Any]:
        """The environment, the budget, the recipe and every setting, as a run's file has them."""
        plain: dict[str, Any] = {"env": self.env, "steps": self.steps, "recipe": self.recipe}
        if self.schema.algorithm != UNNAMED_ALGORITHM:
            plain["algo"] = self.schema.algorithm
        return plain | self.schema.plain(self.settings)


def run_config_text(config: Config, provenance: dict[str, Any]) -> str:
    """A run's config as YAML. The version comes last, so that a truncated file is recognised."""
    return yaml_text.dump_yaml(config.to_plain() | provenance | {"format_version": FORMAT_VERSION})


def read_config(path: Path, schemas: SchemaLookup, behavior: Any = None, env: Any = None) -> Config:
    refuse_sb3_zip(path)
    return parse_config(read_text(path, yaml_text.MAX_BYTES), path, schemas, behavior, env)


def read_optional_config(
    path: Path | None, schemas: SchemaLookup, behavior: Any, env: Any
) -> Config:
    """Read the file that the user gave as `config`. Without one, the config is empty."""
    if path is not None:
        return read_config(path, schemas, behavior, env)
    if behavior is not None:
        raise InputError("behavior chooses within an ML-Agents file. Pass that as config.")
    return Config(schemas(None))


def parse_config(
    text: str, path: Path, schemas: SchemaLookup, behavior: Any = None, env: Any = None
) -> Config:
    """Read our own kind of file, one `behavior` of ML-Agents', or `env`'s entry of RL Zoo's."""
    has_version_line = text.endswith(f"\nformat_version: {FORMAT_VERSION}\n")
    load = yaml_text.load_dumped_yaml if has_version_line else yaml_text.load_yaml
    data = zoo.load_saved_entry(text, str(path)) or load(text, str(path))
    if data is None:
        data = {}
    if not isinstance(data, dict):
        raise InputError(
            f"{path} must hold settings as `name: value` lines, but holds {short_repr(data)}."
        )
    is_from_run = "format_version" in data
    if is_from_run:
        check_version(path, data["format_version"], FORMAT_VERSION)
    try:
        is_zoos = not is_from_run and zoo.is_zoo_file(data)
        named = _pop_algorithm(data) or (zoo.algorithm_of(path) if is_zoos else None)
        schema = schemas(named or (UNNAMED_ALGORITHM if is_from_run else None))
        if not is_zoos and mlagents.is_trainer_file(data, schema):
            return _from_mlagents(data, schemas, path, behavior, env)
        if behavior is not None:
            raise InputError("behavior chooses within an ML-Agents file, and this is not one.")
        return _from_zoo(data, schema, path, env) if is_zoos else _from_own_format(data, schema)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _pop_algorithm(data: dict[Any, Any]) -> str | None:
    if isinstance(data.get("algo"), dict):  # It is the name of a behaviour in an ML-Agents file.
        return None
    algorithm = data.pop("algo", None)
    return None if algorithm is None else str(algorithm).strip().lower()


def by_plain_names(data: dict[Any, Any]) -> dict[str, Any]:
    """Respell keys that are written like flags, such as `n-steps`, as the settings' names."""
    given: dict[str, Any] = {}
    for key, value in data.items():
        name = str(key).strip().replace("-", "_")
        if name in given:
            raise InputError(f"{name} is set twice. Keep one.")
        given[name] = value
    return given


def _from_mlagents(
    data: dict[Any, Any], schemas: SchemaLookup, path: Path, behavior: Any, env: Any
) -> Config:
    translation = mlagents.translate(data, path.name, behavior, env, schemas)
    return Config(recipe=mlagents.RECIPE, **translation._asdict())


def _from_zoo(data: dict[Any, Any], schema: Schema, path: Path, env: Any) -> Config:
    settings, notes = zoo.translate(data, path, env, schema.algorithm, schema.fields)
    steps = settings.pop("steps", None)
    return Config(
        schema, steps=steps, recipe=PLAIN_RECIPE, settings=schema.parse(settings), notes=notes
    )


def _from_own_format(data: dict[Any, Any], schema: Schema) -> Config:
    given = by_plain_names(data)
    is_from_run = "format_version" in given
    versions = given.get("versions")
    env_digest = versions.get(ENV_DIGEST) if isinstance(versions, dict) else None
    for name in _KEYS_OF_RUNS_ONLY:
        given.pop(name, None)
    zoo.refuse_zoo_keys(given, schema.fields)
    if "total_timesteps" in given:
        raise InputError("There is no setting 'total_timesteps'. Did you mean 'steps'?")
    env = given.pop("env", None)
    steps = given.pop("steps", None)
    recipe = given.pop("recipe", None)
    if not isinstance(env, str | None):
        raise InputError(f"env={short_repr(env)} is not valid: it must be an environment's name.")
    if is_from_run and atari_game(env):
        given.setdefault("atari_protocol", UNNAMED_ATARI_PROTOCOL)
    return Config(
        schema,
        env=env,
        steps=None if steps is None else parse("steps", count(), steps),
        recipe=None if recipe is None else schema.parse_recipe(recipe),
        settings=schema.parse(given, also_known=("env", "steps", "recipe", "algo")),
        is_from_run=is_from_run,
        env_digest=None if env_digest is None else str(env_digest),
    )
