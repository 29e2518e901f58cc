"""The types that several commands' flags share, and the flag of each setting."""

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from cyclopts import Group, Parameter

from paceline.algorithms.table import ALGORITHMS, all_schemas, schema_of
from paceline.cli.helptext import panel_text
from paceline.settings.fields import Field
from paceline.settings.sb3_habits import our_name_for
from paceline.settings.schema import Schema
from paceline.settings.values import BOOLEANS

# Values stay text, and the library checks them. The other type in each union is there only to
# tell shell completion what to offer.
PathText = str | Path
if TYPE_CHECKING:
    AlgoText = str
else:
    AlgoText = str | Literal[*ALGORITHMS]

_RUN = Group("Run", sort_key=0)


def option(description: str) -> Parameter:
    """Describe a flag that `--help` lists under "Run", ahead of the settings."""
    return Parameter(help=description, group=_RUN)


TensorBoard = Annotated[bool, option("Also write event files for TensorBoard.")]
WandbProject = Annotated[str | None, option("Also log to this Weights & Biases project.")]


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _name_of(flag: str) -> str:
    return flag.partition("=")[0].lstrip("-").replace("-", "_")


_FLAGS_OF_MLAGENTS = {
    "--run-id": "--out",
    "--no-graphics": "--env-kwargs no_graphics=true",
    "--time-scale": "--env-kwargs time_scale=NUMBER",
    "--base-port": "--env-kwargs base_port=NUMBER",
    "--num-areas": "--env-kwargs num_areas=NUMBER",
    "--env-args": "--env-kwargs '{env_args: [...]}'",
}


def better_flag(unknown: str) -> str | None:
    """Return the flag that the user probably meant, for a name that other libraries use.

    For such names, suggesting the flag with the nearest spelling would mislead.
    """
    if unknown in _FLAGS_OF_MLAGENTS:
        return _FLAGS_OF_MLAGENTS[unknown]
    meant = our_name_for(_name_of(unknown))
    return meant and flag_of(meant)


def schemas_for(command: Callable[..., None], tokens: Sequence[str]) -> list[Schema]:
    """The schemas whose settings need flags, for `command` to take these arguments.

    Each flag takes time to make. So the other algorithms get theirs only if the default
    algorithm's do not cover the arguments.
    """
    default = schema_of()
    known = {*inspect.signature(command).parameters, *default.fields}
    given = {_name_of(token).removeprefix("no_") for token in tokens if token.startswith("--")}
    return [default] if given <= known else all_schemas()


def _fields_of(schemas: Sequence[Schema]) -> dict[str, Field]:
    return {name: field for schema in schemas for name, field in schema.fields.items()}


def join_booleans(tokens: Sequence[str], schemas: Sequence[Schema]) -> list[str]:
    """Let `--normalize-obs false` mean `--normalize-obs=false`, as with every other setting."""
    flags = {flag_of(name) for name, field in _fields_of(schemas).items() if field.is_switch}
    joined: list[str] = []
    for token in tokens:
        if joined and joined[-1].replace("_", "-") in flags and token.lower() in BOOLEANS:
            joined[-1] += f"={BOOLEANS[token.lower()]}"
        else:
            joined.append(token)
    return joined


def with_settings(command: Callable[..., None], schemas: Sequence[Schema]) -> Callable[..., None]:
    """Return `command` with a flag for each setting of `schemas` in place of its `**settings`.

    The flags' values stay text, except those of boolean settings.
    """
    *own, _ = inspect.signature(command).parameters.values()
    parameters = [_with_recipes(each, schemas) if each.name == "recipe" else each for each in own]
    for name, field in _fields_of(schemas).items():
        switch: Any = Annotated[bool | None, Parameter(negative=flag_of(f"no_{name}"))]
        kind = switch if field.is_switch else str | None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )

    @functools.wraps(command)
    def flagged(*args: Any, **kwargs: Any) -> None:
        command(*args, **kwargs)

    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged


def _with_recipes(recipe: inspect.Parameter, schemas: Sequence[Schema]) -> inspect.Parameter:
    """Add the names of the recipes to the type of `--recipe`, for shell completion to offer."""
    names = tuple(name for schema in schemas for name in schema.recipes)
    if not names:
        return recipe
    kind, description = get_args(recipe.annotation)
    literal: Any = Literal
    return recipe.replace(annotation=Annotated[kind | literal[names], description])


def algorithm_in(tokens: Sequence[str]) -> str | None:
    """The value of `--algo`. cyclopts parses no other flag once it has seen `--help`."""
    words = [word for token in tokens for word in token.split("=", 1)]
    values = [value for flag, value in itertools.pairwise(words) if flag == "--algo"]
    return next((value for value in values if not value.startswith("-")), None)


def settings_help(schema: Schema) -> str:
    """Return the part of `paceline train --help` that lists an algorithm's settings and recipes."""
    fields = schema.fields
    default_recipe = schema.recipes.get(schema.sole_default_recipe() or "", {})

    def entry(name: str) -> tuple[str, str]:
        field = fields[name]
        form = f", {flag_of(f'no_{name}')}" if field.is_switch else " VALUE"
        default = field.default_text
        if name in default_recipe:
            default = f"{_as_typed(default_recipe[name])} (SB3's: {default})"
        return flag_of(name) + form, f"{field.description} Default: {default}."

    groups = itertools.groupby(fields, lambda name: fields[name].group.value)
    panels = [panel_text(title, map(entry, names)) for title, names in groups]
    recipes = [(name, _describe_recipe(recipe)) for name, recipe in schema.recipes.items()]
    others = "|".join(name for name in ALGORITHMS if name != schema.algorithm)
    return (
        "".join(panels)
        + panel_text(f"Recipes of {schema.class_name}", recipes)
        + f"These are {schema.class_name}'s settings. "
        + f"For the others': paceline train --algo {others} --help\n"
    )


def _describe_recipe(recipe: Mapping[str, Any]) -> str:
    changes = ", ".join(f"{name}={_as_typed(value)}" for name, value in recipe.items())
    return changes or "SB3's defaults."


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={_as_typed(each)}" for name, each in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value).lower()
