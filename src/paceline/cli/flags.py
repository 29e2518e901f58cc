"""A flag for each setting, for the commands that train."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import Group, Parameter

from paceline.settings.schema import FALSE_FRIENDS, FIELDS, default_text
from paceline.settings.values import BOOLEANS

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


def add_settings(command: Callable[..., None], *, shown: bool) -> None:
    """Replace `**settings` by a flag for each. Values stay text, for the settings' own parsers."""
    *parameters, _ = inspect.signature(command).parameters.values()
    groups: dict[str, Group] = {}
    for name, field in FIELDS.items():
        title = field.metadata["group"]
        flag = Parameter(
            help=f"{field.metadata['description']} Default: {default_text(name)}.",
            group=groups.setdefault(title, Group(title, sort_key=len(groups) + 1)),
            negative=flag_of(f"no_{name}") if name in _SWITCHES else (),
            show=shown,
        )
        kind: Any = bool if name in _SWITCHES else str
        annotation: Any = Annotated[kind | None, flag]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
