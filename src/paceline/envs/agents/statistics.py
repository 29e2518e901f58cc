"""Named numbers that an environment reports of itself, and that become metrics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from paceline.base.text import shortened

MAX_STATISTICS = 100
"""Further names are not kept."""
_MAX_NAME = 200


@dataclass
class _Values:
    aggregation: str
    total: float = 0.0
    count: int = 0
    latest: float = 0.0


class Statistics:
    """The values since they were last taken."""

    def __init__(self) -> None:
        self._by_name: dict[str, _Values] = {}

    def add(self, name: str, value: float, aggregation: str) -> None:
        """`aggregation` is mean, sum or latest. A value that is not finite is not counted."""
        if math.isfinite(value):
            self._merge(shortened(name, _MAX_NAME), _Values(aggregation, value, 1, value))

    def _merge(self, name: str, new: _Values) -> None:
        if name in self._by_name or len(self._by_name) < MAX_STATISTICS:
            values = self._by_name.setdefault(name, _Values(new.aggregation))
            values.total += new.total
            values.count += new.count
            values.latest = new.latest

    def take(self) -> "Statistics":
        """Return the values so far, and start again."""
        taken = Statistics()
        taken._by_name = self._by_name
        self._by_name = {}
        return taken

    @classmethod
    def joined(cls, parts: Iterable["Statistics"]) -> "Statistics":
        """The latest value is that of the last part that has one."""
        whole = cls()
        for part in parts:
            for name, values in part._by_name.items():
                whole._merge(name, values)
        return whole

    def aggregated(self) -> dict[str, float]:
        results = {}
        for name, values in self._by_name.items():
            mean = values.total / values.count
            results[name] = {"mean": mean, "sum": values.total, "latest": values.latest}[
                values.aggregation
            ]
        return results
