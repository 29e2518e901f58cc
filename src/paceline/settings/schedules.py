"""Settings whose value changes as a run goes on."""

from collections.abc import Callable
from typing import Any

from paceline.base.errors import InputError
from paceline.settings import references
from paceline.settings.common import Settings
from paceline.settings.structures import LINEAR_TO, Schedule
from paceline.settings.values import Parser, parse

ADAPTIVE = "adaptive"
"""The shape of a value that training itself changes. Its curve gives the starting value."""
Curve = Callable[[float], Any]
"""Gives a setting's value for the remaining share of the run, which falls from 1 to 0."""


def curve_of(settings: Settings, name: str, shape_name: str | None, rule: Parser[float]) -> Curve:
    """Make the curve of the setting `name`, whose shape the setting `shape_name` gives.

    Either setting may be the user's own function, whose every result is checked by `rule`. A
    function that is stored by name is imported here.
    """
    value = getattr(settings, name)
    is_number = value is None or isinstance(value, float)
    shape = "constant" if shape_name is None else getattr(settings, shape_name)
    is_built_in = shape in ("constant", "linear", ADAPTIVE) or str(shape).startswith(LINEAR_TO)
    if shape_name is not None and not is_built_in:
        if not is_number:
            raise InputError(f"{name} and {shape_name} are both functions. Give only one.")
        return _users_curve(shape_name, shape, rule)
    if not is_number:
        if shape == ADAPTIVE:
            raise InputError(f"{shape_name}={ADAPTIVE} needs {name} to be a number to start from.")
        return _users_curve(name, value, rule)
    if shape in ("constant", ADAPTIVE):
        return lambda _: value
    end = 0.0 if shape == "linear" else float(shape.removeprefix(LINEAR_TO))
    return lambda remaining: end + (value - end) * remaining


def _users_curve(name: str, schedule: Schedule, rule: Parser[float]) -> Curve:
    if references.is_not_repeatable(schedule):
        raise InputError(
            f"{name} was a function that could not be stored: {schedule}. Pass {name} again."
        )
    function = references.find(schedule) if isinstance(schedule, str) else schedule
    return lambda remaining: parse(f"{name}({remaining:g})", rule, function(remaining))
