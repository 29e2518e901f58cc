"""What the commands' flags share, and a flag for each setting."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from paceline.cli.helptext import panel_text
from paceline.settings.recipes import RECIPES
from paceline.settings.schema import FALSE_FRIENDS, FIELDS, default_text
from paceline.settings.values import BOOLEANS

# Values arrive as text, for the library to check. The other types tell a shell what to offer.
PathText = str | Path
if TYPE_CHECKING:
    RecipeText = str
else:
    RecipeText = str | Literal[*RECIPES]

_RUN = Group("Run", sort_key=0)
_SWITCHES = [name for name, field in FIELDS.items() if field.type is bool]


def option(description: str) -> Parameter:
    return Parameter(help=description, group=_RUN)


TensorBoard = Annotated[bool, option("Also write TensorBoard's event files.")]
WandbProject = Annotated[str | None, option("Also log to this Weights & Biases project.")]


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def better_flag(unknown: str) -> str | None:
    """The flag that was meant, where the nearest spelling would mislead."""
    meant = FALSE_FRIENDS.get(unknown.partition("=")[0].lstrip("-").replace("-", "_"))
    return meant and flag_of(meant)


def join_booleans(tokens: Sequence[str]) -> list[str]:
    """Let `--normalize-obs false` mean `--normalize-obs=false`, as with every other setting."""
    flags = set(map(flag_of, _SWITCHES))
    joined: list[str] = []
    for token in tokens:
        if joined and joined[-1].replace("_", "-") in flags and token.lower() in BOOLEANS:
            joined[-1] += f"={BOOLEANS[token.lower()]}"
        else:
            joined.append(token)
    return joined


def with_settings(command: Callable[..., None], names: Iterable[str]) -> Callable[..., None]:
    """With a flag for each of `names` in place of `**settings`. Their values stay text."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for name in names:
        switch: Any = Annotated[bool | None, Parameter(negative=flag_of(f"no_{name}"))]
        kind = switch if name in _SWITCHES else str | None
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        )

    @functools.wraps(command)
    def flagged(*args: Any, **kwargs: Any) -> None:
        command(*args, **kwargs)

    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged


def settings_help() -> str:
    def entry(name: str) -> tuple[str, str]:
        form = f", {flag_of(f'no_{name}')}" if name in _SWITCHES else " VALUE"
        description = FIELDS[name].metadata["description"]
        return flag_of(name) + form, f"{description} Default: {default_text(name)}."

    groups = itertools.groupby(FIELDS, lambda name: FIELDS[name].metadata["group"])
    return "".join(panel_text(title, map(entry, names)) for title, names in groups)
