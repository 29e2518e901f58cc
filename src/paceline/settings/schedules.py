"""The settings that change as a run goes on."""

from collections.abc import Callable
from typing import NamedTuple

from paceline.base.errors import InputError
from paceline.settings import references
from paceline.settings.schema import Settings
from paceline.settings.structures import LINEAR_TO, SAME, Schedule
from paceline.settings.values import parse, real

_SHAPED_BY = {
    "learning_rate": "lr_schedule",
    "clip_range": "clip_schedule",
    "ent_coef": "ent_schedule",
}


class Rates(NamedTuple):
    """The scheduled settings' values for one update."""

    learning_rate: float
    clip_range: float
    clip_range_vf: float | None
    ent_coef: float


def schedule_of(settings: Settings) -> Callable[[float], Rates]:
    """Make the function from the remaining progress, 1 down to 0, to the rates.

    A schedule that is stored by name is imported here.
    """
    curves = [_curve(settings, name) for name in Rates._fields]
    return lambda remaining: Rates._make(curve(remaining) for curve in curves)


def _curve(settings: Settings, name: str) -> Callable[[float], float | None]:
    value = getattr(settings, name)
    if value == SAME:
        return _curve(settings, "clip_range")
    shape = getattr(settings, _SHAPED_BY[name]) if name in _SHAPED_BY else "constant"
    is_number = value is None or isinstance(value, float)
    if shape not in ("constant", "linear") and not str(shape).startswith(LINEAR_TO):
        if not is_number:
            raise InputError(f"{name} and {_SHAPED_BY[name]} are both functions. Give only one.")
        return _checked(_SHAPED_BY[name], shape)
    if not is_number:
        return _checked(name, value)
    if shape == "constant":
        return lambda _: value
    end = 0.0 if shape == "linear" else float(shape.removeprefix(LINEAR_TO))
    return lambda remaining: end + (value - end) * remaining


def _checked(name: str, schedule: Schedule) -> Callable[[float], float]:
    if references.is_not_repeatable(schedule):
        raise InputError(
            f"{name} was a function that could not be stored: {schedule}. Pass {name} again."
        )
    function = references.find(schedule) if isinstance(schedule, str) else schedule
    rule = real() if name.startswith("ent_") else real(0)
    return lambda remaining: parse(f"{name}({remaining:g})", rule, function(remaining))
