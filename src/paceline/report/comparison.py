"""Compare the time accounts of two runs, profiles or timing files."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from paceline.base.errors import InputError
from paceline.report.reading import STANDARD_INPUT, read_timing_report
from paceline.runs.status import Status
from paceline.timing.account import Account
from paceline.timing.data.stats import Stats
from paceline.timing.display.markup import as_html
from paceline.timing.display.sections import Row, Section, Table, duration, headline, left_out_note
from paceline.timing.display.table import as_text

_MAX_SPANS = 40
_MIN_UNEXPLAINED_SHARE = 0.05
"""Growth that no span explains is pointed out only above this share of A's wall time."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for the table of `paceline compare`. `to_dict` returns what `--json` prints."""

    _sources: tuple[str, str]
    _accounts: tuple[Account, Account]
    _statuses: tuple[Status | None, Status | None] = (None, None)

    def to_dict(self) -> dict[str, Any]:
        summaries = [
            {"path": source, **(status.summary() if status else {}), **account.to_dict()}
            for source, account, status in zip(
                self._sources, self._accounts, self._statuses, strict=True
            )
        ]
        a, b = self._accounts
        return {
            "a": summaries[0],
            "b": summaries[1],
            "per_step": self._is_per_step,
            "wall": _change(*self._wall_s()),
            "phases": self._changes(a.lanes[0].phases, b.lanes[0].phases),
            "spans": self._changes(a.spans, b.spans),
            "unexplained_s": self._unexplained_s(),
        }

    @property
    def _is_per_step(self) -> bool:
        return all(account.steps for account in self._accounts)

    @property
    def _has_phases(self) -> bool:
        return all(account.lanes[0].phases for account in self._accounts)

    def _per_step_if_known(
        self, a_s: float | None, b_s: float | None
    ) -> tuple[float | None, float | None]:
        """Divide each time by its account's steps, if both accounts know their steps."""
        a_steps, b_steps = (account.steps if self._is_per_step else 1 for account in self._accounts)
        return (None if a_s is None else a_s / a_steps, None if b_s is None else b_s / b_steps)

    def _changes(self, a: Mapping[Any, Stats], b: Mapping[Any, Stats]) -> dict[str, Any]:
        """Return how the time of each phase or span changed, with the largest change first."""
        are_phases = a is self._accounts[0].lanes[0].phases
        changes = {}
        for name in {**a, **b}:
            a_s = a[name].total_s if name in a else None
            b_s = b[name].total_s if name in b else None
            if are_phases and name == "setup":  # Set-up happens once, so it is never per step.
                changes[name] = _change(a_s, b_s)
            else:
                changes[name] = _change(*self._per_step_if_known(a_s, b_s))
        return dict(sorted(changes.items(), key=lambda item: -abs(item[1]["change_s"])))

    def _enclosing_span(self) -> str | None:
        """Return the span that stands in for the wall time, which a log does not have.

        That is a span which, in both accounts, is longer than all the others together.
        """
        if self._has_phases:
            return None
        a_name, b_name = map(_dominant_span, self._accounts)
        return a_name if a_name == b_name else None

    def _wall_s(self) -> tuple[float | None, float | None]:
        """Return the wall times without set-up, or None where they are unknown."""
        a, b = self._accounts
        enclosing = self._enclosing_span()
        if enclosing:
            return self._per_step_if_known(a.spans[enclosing].total_s, b.spans[enclosing].total_s)
        return self._per_step_if_known(
            a.working_s if a.lanes[0].phases else None,
            b.working_s if b.lanes[0].phases else None,
        )

    def _unexplained_s(self) -> float | None:
        """Return by how much the wall time grew more than the spans of the main lanes did.

        Spans that are nested without the account knowing it count twice, so this is a lower bound.
        """
        a, b = self._accounts
        a_s, b_s = self._wall_s()
        if a_s is None or b_s is None or not (a.spans or b.spans):
            return None
        changes = self._changes(a.lanes[0].spans, b.lanes[0].spans)
        left_out = {*a.parents, *b.parents, self._enclosing_span()}
        explained_s = sum(
            max(0, change["change_s"]) for name, change in changes.items() if name not in left_out
        )
        return max(0.0, b_s - a_s - explained_s)

    def _sections(self) -> Iterator[Section]:
        data = self.to_dict()
        per_step = " a step" if self._is_per_step else ""
        for side, source, account in zip("AB", self._sources, self._accounts, strict=True):
            yield f"{side} is {source}: {headline(account)}. {' '.join(account.notes)}"
        for side, status in zip("AB", self._statuses, strict=True):
            yield from (f"{side}: {line}" for line in (status.lines() if status else ()))
        algorithms = [each.training.algo.upper() for each in self._accounts if each.training]
        if len(set(algorithms)) == 2:
            yield (
                f"A trains {algorithms[0]} and B trains {algorithms[1]}. They need different "
                "numbers of steps, so the time of a step does not say which learns sooner."
            )
        if self._has_phases:
            yield _table(f"phase{per_step}", _phase_rows(data["phases"], data["wall"]))
        if data["spans"]:
            yield _table(f"span{per_step}", dict(list(data["spans"].items())[:_MAX_SPANS]))
            yield from left_out_note(len(data["spans"]) - _MAX_SPANS, "spans")
        wall, unexplained_s = data["wall"], data["unexplained_s"]
        if unexplained_s and unexplained_s > max(
            _MIN_UNEXPLAINED_SHARE * wall["a_s"], wall["change_s"] / 4
        ):
            enclosing = self._enclosing_span()
            subject = f'"{enclosing}", if it encloses the others,' if enclosing else "The wall time"
            yield (
                f"{subject} grew by {duration(wall['change_s'])}{per_step}, and no "
                f"span explains {duration(unexplained_s)} of that. It went to code outside the "
                "spans, or to another thread or program: paceline profile tells which."
            )
        a, b = self._accounts
        ids_in_a = {finding.id for finding in a.findings}
        only_in_b = [finding for finding in b.findings if finding.id not in ids_in_a]
        if only_in_b:
            yield "Only in B:"
            yield from only_in_b

    def __repr__(self) -> str:
        return as_text(list(self._sections()))

    def _repr_html_(self) -> str:
        return as_html(self._sections())


def _dominant_span(account: Account) -> str | None:
    """Return the name of a span that is longer than all the others together, if there is one."""
    if len(account.spans) < 2:
        return None
    (name, longest), *others = account.spans.items()
    return name if longest.total_s > sum(stats.total_s for _, stats in others) else None


def _phase_rows(phases: dict[str, Any], wall: dict[str, Any]) -> dict[str, Any]:
    """Return the rows of the table of phases: each phase, then their sum, then set-up."""
    rows = {name: change for name, change in phases.items() if name != "setup"}
    if len(rows) == 1:  # A single phase would only repeat the sum.
        rows = {}
    if "setup" in phases:
        return rows | {"all but set-up": wall, "set-up, in all": phases["setup"]}
    return rows | {"all": wall}


def _change(a_s: float | None, b_s: float | None) -> dict[str, Any]:
    ratio = b_s / a_s if a_s and b_s is not None else None
    return {"a_s": a_s, "b_s": b_s, "change_s": (b_s or 0) - (a_s or 0), "ratio": ratio}


def _table(title: str, changes: dict[str, dict[str, Any]]) -> Table:
    rows = []
    for name, change in changes.items():
        sign = "-" if change["change_s"] < 0 else "+"
        difference = f"{sign}{duration(abs(change['change_s']))}"
        ratio = "-" if change["ratio"] is None else f"{change['ratio']:.2f}"
        rows.append(
            Row(name, (duration(change["a_s"]), duration(change["b_s"]), difference, ratio))
        )
    return Table(Row(title, ("A", "B", "change", "B / A")), rows)


def compare(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> Comparison:
    """Compare where the time went in `a` and `b`, per step if both know their step counts.

    The paths are the same as for `report`, except that neither may be a suite. One run against
    another proves little on a noisy machine, so use `paceline.race` to find out which is faster.
    """
    if a == b == STANDARD_INPUT:
        raise InputError("Standard input can be only one of the two records.")
    first, second = read_timing_report(a), read_timing_report(b)
    return Comparison(
        (first._source, second._source),
        (first._account, second._account),
        (first._status, second._status),
    )
