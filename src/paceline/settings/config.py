"""Settings files: those that people write, and the `config.yaml` of a run, which is one too."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, brief
from paceline.base.formats import check_version
from paceline.base.text import read_text
from paceline.settings import mlagents, yaml_text
from paceline.settings.recipes import parse_recipe
from paceline.settings.schema import Settings, parse_settings, to_plain
from paceline.settings.values import count, parse

FORMAT_VERSION = 1
_RECORD_ONLY = ("format_version", "versions", "hardware")


@dataclass(frozen=True)
class Config:
    """What a file says. `None`, or a setting left out, means that it is silent."""

    env: str | None = None
    steps: int | None = None
    recipe: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    is_record: bool = False
    """Whether a run wrote the file."""
    rollout_size: int | None = None
    """ML-Agents' way to give `n_steps`: the steps of a rollout over all environments."""
    notes: tuple[str, ...] = ()
    """How an ML-Agents file was understood."""


def record_text(config: Config, provenance: dict[str, Any]) -> str:
    """A run's config as YAML. The version comes last, so that a cut-off file shows as one."""
    head = {"env": config.env, "steps": config.steps, "recipe": config.recipe}
    settings = to_plain(Settings(**config.settings))
    return yaml_text.dump_yaml({**head, **settings, **provenance, "format_version": FORMAT_VERSION})


def read_config(path: Path, behavior: Any = None) -> Config:
    return parse_config(read_text(path, yaml_text.MAX_BYTES), path, behavior)


def parse_config(text: str, path: Path, behavior: Any = None) -> Config:
    """Read our own kind of file, or an ML-Agents trainer file and the given `behavior` of it."""
    data = yaml_text.load_yaml(text, str(path))
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise InputError(
            f"{path} must hold settings as `name: value` lines, but holds {brief(data)}."
        )
    if "format_version" in data:
        check_version(path, data["format_version"], FORMAT_VERSION)
    try:
        if mlagents.is_trainer_file(data):
            found = mlagents.translate(data, path.name, behavior)
            recipe, size, notes = mlagents.RECIPE, found.rollout_size, found.notes
            return Config(None, found.steps, recipe, found.settings, False, size, notes)
        if behavior is not None:
            raise InputError("behavior chooses within an ML-Agents file, and this is not one.")
        return _interpret(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def by_plain_names(data: dict[Any, Any]) -> dict[str, Any]:
    """A key may be spelled as its flag is."""
    given: dict[str, Any] = {}
    for key, value in data.items():
        name = str(key).strip().replace("-", "_")
        if name in given:
            raise InputError(f"{name} is set twice. Keep one.")
        given[name] = value
    return given


def _interpret(data: dict[Any, Any]) -> Config:
    given = by_plain_names(data)
    is_record = "format_version" in given
    for name in _RECORD_ONLY:
        given.pop(name, None)
    if "total_timesteps" in given:
        raise InputError("There is no setting 'total_timesteps'. Did you mean 'steps'?")
    env, steps, recipe = (given.pop(name, None) for name in ("env", "steps", "recipe"))
    if not isinstance(env, str | None):
        raise InputError(f"env={brief(env)} is not valid: it must be an environment's name.")
    return Config(
        env=env,
        steps=None if steps is None else parse("steps", count(), steps),
        recipe=None if recipe is None else parse_recipe(recipe),
        settings=parse_settings(given, also_known=("env", "steps", "recipe")),
        is_record=is_record,
    )
