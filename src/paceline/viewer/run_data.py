"""Convert a run's curves, time account and settings to the data that the page shows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from paceline.base.text import printable
from paceline.findings.rules import can_diagnose, diagnose
from paceline.runs.curves import RATE, Curves, extremes, mean_rates, means, within
from paceline.settings import references
from paceline.settings.config import Config
from paceline.settings.fields import holds_not_repeatable
from paceline.timing.account import Account
from paceline.timing.display.sections import Table, finding_title, headline, measurements

_POINTS_PER_CURVE = 600
_MAX_LANES = 9
_RETURNS = ("mean_return", "eval_mean_return")


class CurveRequest(NamedTuple):
    zoom: tuple[int, float, float] | None = None
    """The column of the axis, and the lowest and the highest position on it."""
    only_returns: bool = False


def thinned_curves(curves: Curves, request: CurveRequest) -> dict[str, list[list[float]]]:
    """Return each curve's steps, seconds and values, as three lists.

    For a long curve these are its extremes, from which the page draws one run. Three more lists
    then give its means, which the page smooths and averages over seeds.
    """
    thinned = {}
    for name, whole in curves.each(_RETURNS if request.only_returns else None):
        points = whole if request.zoom is None else within(whole, *request.zoom)
        thinned[name] = extremes(points, _POINTS_PER_CURVE).T.tolist()
        if len(points) > _POINTS_PER_CURVE:
            average = mean_rates if name == RATE else means
            thinned[name] += average(points, _POINTS_PER_CURVE).T.tolist()
    return thinned


def description(config: Config) -> dict[str, Any]:
    """Return what a run trains.

    Runs with the same `experiment` differ only in their seeds. That cannot be known of a run whose
    environment or settings were not stored in full, so it has none.
    """
    values = config.to_plain()
    seed = values.pop("seed")
    is_unknown = holds_not_repeatable(values)
    return {
        "env": printable(references.label(config.env or "")),
        "algo": config.schema.class_name,
        "total": config.steps,
        "seed": str(seed),  # JavaScript would round a large one.
        "experiment": None if is_unknown else str(hash((repr(values), config.env_digest))),
    }


def account_parts(account: Account) -> dict[str, Any]:
    lanes = [lane for lane in account.lanes if lane.phases]
    return {
        "steps": account.steps,
        "headline": headline(account),
        "lanes": [
            {
                "name": lane.name,
                "phases": {phase: stats.total_s for phase, stats in lane.phases.items()},
            }
            for lane in lanes[:_MAX_LANES]
        ],
        "more_lanes": len(lanes[_MAX_LANES:]),
        "sections": json_sections(measurements(account)),
        "is_diagnosed": can_diagnose(account),
        "findings": [(finding_title(each), each) for each in diagnose(account)],
    }


def json_sections(parts: Iterable[str | Table]) -> list[Any]:
    """Convert a report's sections for JSON. Text stays text, and a table becomes a list of rows."""
    return [[each.head, *each.rows] if isinstance(each, Table) else each for each in parts]


def setting_rows(config: Config) -> list[tuple[str, str, str, bool]]:
    """Return each setting as `(group, name, value, whether it differs from the default)`."""
    values = config.to_plain() | {"algo": config.schema.algorithm}
    defaults = config.schema.plain({})
    of_run = ("env", "algo", "steps", "recipe")
    rows = [("Run", name, _setting_text(values[name]), True) for name in of_run]
    for name, field in config.schema.fields.items():
        is_changed = values[name] != defaults[name]
        rows.append((field.group.value, name, _setting_text(values[name]), is_changed))
    return rows


def _setting_text(value: object) -> str:
    """Format a setting's value, with `true`, `false` and `none` in lower case."""
    return str(value).lower() if value is None or isinstance(value, bool) else printable(str(value))
