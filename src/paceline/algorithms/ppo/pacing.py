"""Decide when each policy of a team is updated, and so how long the next rollout is."""

import math
from collections.abc import Mapping

from paceline.algorithms.ppo.settings import PPOSettings
from paceline.algorithms.ppo.updating import is_worth_an_update

_SUFFICIENT_SHARE = 0.9
"""With this share of `update_every`, a policy does not wait for another, very short, rollout."""
_FIRST_ROWS = 64
"""A rollout is this short while it is unknown how many agents decide in a step."""


class Pacing:
    """`settings` has those of each policy that learns. Late policies may be added to it.

    Without `update_every`, a rollout has `n_steps`, and every policy learns from each. With it, a
    policy's samples are held until there are enough. Rare agents then learn as steadily as others.
    """

    def __init__(self, of_run: PPOSettings, settings: Mapping[str, PPOSettings]) -> None:
        self._n_steps = of_run.n_steps
        self._settings = settings
        self._n_held: dict[str, int] = {}
        self._samples_per_row: dict[str, float] = {}
        self._decisions_per_row = 1.0

    def start(self, n_waiting: int) -> None:
        """Begin again, with this many decisions in the first step."""
        self._n_held = {}
        self._decisions_per_row = max(1, n_waiting)
        self._samples_per_row = {}

    def holds_samples_of(self, name: str) -> bool:
        return self._n_held[name] > 0

    def next_rows(self, steps_left: int) -> int:
        """Plan up to the next update of any policy, or to the end of the budget."""
        plans = [self._rows_until_update(name) for name in self._settings]
        rows = min((each for each in plans if each is not None), default=_FIRST_ROWS)
        return min(rows, math.ceil(steps_left / self._decisions_per_row))

    def _rows_until_update(self, name: str) -> int | None:
        wanted = self._settings[name].update_every
        if wanted is None:
            return self._n_steps
        if not self._samples_per_row:
            return min(_FIRST_ROWS, math.ceil(wanted / self._decisions_per_row))
        rate = self._samples_per_row.get(name)
        return math.ceil((wanted - self._n_held.get(name, 0)) / rate) if rate else None

    def count(
        self, n_samples: Mapping[str, int], n_rows: int, n_decisions: int, is_last: bool
    ) -> list[str]:
        """Note a rollout's samples by policy. Return the policies that are now to be updated."""
        self._decisions_per_row = max(1.0, n_decisions / n_rows)
        due = []
        for name, settings in self._settings.items():
            self._samples_per_row[name] = n_samples.get(name, 0) / n_rows
            held = self._n_held[name] = self._n_held.get(name, 0) + n_samples.get(name, 0)
            if settings.update_every is None:
                is_due = is_worth_an_update(held, n_rows, settings)
                self._n_held[name] = 0
            else:
                is_due = held >= _SUFFICIENT_SHARE * settings.update_every
                is_due |= is_last and held >= settings.batch_size
            if is_due:
                due.append(name)
                self._n_held[name] = 0
        return due
