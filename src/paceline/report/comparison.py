"""Two records side by side."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from paceline.base.errors import InputError
from paceline.report.reading import STANDARD_INPUT, read_record
from paceline.timing.account import Account
from paceline.timing.markup import as_html
from paceline.timing.sections import Row, Section, Table, duration, headline, more
from paceline.timing.stats import Stats
from paceline.timing.table import as_text

_WORTH_SAYING, _MAX_SPANS = 0.05, 40


@dataclass(frozen=True, repr=False)
class Comparison:
    """`print` it for the table of `paceline compare`; `to_dict` gives what `--json` prints."""

    _labels: tuple[str, str]
    _accounts: tuple[Account, Account]

    def to_dict(self) -> dict[str, Any]:
        records = [
            {"path": label, **account.to_dict()}
            for label, account in zip(self._labels, self._accounts, strict=True)
        ]
        a, b = self._accounts
        return {
            "a": records[0],
            "b": records[1],
            "per_step": self._is_per_step,
            "wall": _change(*self._wall_s()),
            "phases": self._changes(a.lanes[0].phases, b.lanes[0].phases),
            "spans": self._changes(a.spans, b.spans),
            "unexplained_s": self._unexplained_s(),
        }

    @property
    def _is_per_step(self) -> bool:
        return all(account.steps for account in self._accounts)

    def _scaled(self, a_s: float | None, b_s: float | None) -> tuple[float | None, float | None]:
        a, b = (account.steps if self._is_per_step else 1 for account in self._accounts)
        return None if a_s is None else a_s / a, None if b_s is None else b_s / b

    def _changes(self, a: Mapping[Any, Stats], b: Mapping[Any, Stats]) -> dict[str, Any]:
        """The largest first. Set-up happens once, and so is never per step."""
        changes = {}
        for name in {**a, **b}:
            totals = [each[name].total_s if name in each else None for each in (a, b)]
            is_setup = name == "setup" and a is self._accounts[0].lanes[0].phases
            changes[name] = _change(*(totals if is_setup else self._scaled(*totals)))
        return dict(sorted(changes.items(), key=lambda item: -abs(item[1]["change_s"])))

    def _whole(self) -> str | None:
        """A log has no wall time. A span that is longer than all the others stands in for it."""
        if all(account.lanes[0].phases for account in self._accounts):
            return None
        names = set()
        for account in self._accounts:
            totals = [(name, stats.total_s) for name, stats in account.spans.items()]
            is_whole = len(totals) > 1 and totals[0][1] > sum(total for _, total in totals[1:])
            names.add(totals[0][0] if is_whole else None)
        return names.pop() if len(names) == 1 else None

    def _wall_s(self) -> tuple[float | None, float | None]:
        if whole := self._whole():
            return self._scaled(*(each.spans[whole].total_s for each in self._accounts))
        return self._scaled(*(e.working_s if e.lanes[0].phases else None for e in self._accounts))

    def _unexplained_s(self) -> float | None:
        """How much of the growth in wall time is more than that of the main lanes' spans.

        Nested spans count twice here, so there is at least this much.
        """
        (a_s, b_s), (a, b), whole = self._wall_s(), self._accounts, self._whole()
        if a_s is None or b_s is None or not (a.spans or b.spans):
            return None
        changes = self._changes(a.lanes[0].spans, b.lanes[0].spans)
        inner = {*a.parents, *b.parents, whole}
        explained = sum(max(0, e["change_s"]) for name, e in changes.items() if name not in inner)
        return max(0.0, b_s - a_s - explained)

    def _sections(self) -> Iterator[Section]:
        data, per = self.to_dict(), " a step" * self._is_per_step
        for side, label, account in zip("AB", self._labels, self._accounts, strict=True):
            yield f"{side} is {label}: {headline(account)}. {' '.join(account.notes)}"
        has_phases = all(account.lanes[0].phases for account in self._accounts)
        setup = data["phases"].pop("setup", None)
        if has_phases:
            phases = data["phases"] if len(data["phases"]) > 1 else {}  # A lone one is the whole.
            rows = {**phases, "all but set-up" if setup else "all": data["wall"]}
            yield _table(f"phase{per}", rows | ({"set-up, in all": setup} if setup else {}))
        if data["spans"]:
            yield _table(f"span{per}", dict(list(data["spans"].items())[:_MAX_SPANS]))
            yield from more(len(data["spans"]) - _MAX_SPANS, "spans")
        wall, unexplained_s = data["wall"], data["unexplained_s"]
        if unexplained_s and unexplained_s > max(_WORTH_SAYING * wall["a_s"], wall["change_s"] / 4):
            subject = f'"{self._whole()}", if it encloses the others,' if self._whole() else ""
            yield (
                f"{subject or 'The wall time'} grew by {duration(wall['change_s'])}{per}, and no "
                f"span explains {duration(unexplained_s)} of that. It went to code outside the "
                "spans, or to another thread or program: paceline profile tells which."
            )
        known = {finding.id for finding in self._accounts[0].findings}
        if new := [each for each in self._accounts[1].findings if each.id not in known]:
            yield "Only in B:"
            yield from new

    def __repr__(self) -> str:
        return as_text(list(self._sections()))

    def _repr_html_(self) -> str:
        return as_html(self._sections())


def _change(a_s: float | None, b_s: float | None) -> dict[str, Any]:
    ratio = b_s / a_s if a_s and b_s is not None else None
    return {"a_s": a_s, "b_s": b_s, "change_s": (b_s or 0) - (a_s or 0), "ratio": ratio}


def _table(title: str, changes: dict[str, dict[str, Any]]) -> Table:
    rows = []
    for name, each in changes.items():
        change = f"{'-' if each['change_s'] < 0 else '+'}{duration(abs(each['change_s']))}"
        ratio = "-" if each["ratio"] is None else f"{each['ratio']:.2f}"
        rows.append(Row(name, (duration(each["a_s"]), duration(each["b_s"]), change, ratio)))
    return Table(Row(title, ("A", "B", "change", "B / A")), rows)


def compare(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> Comparison:
    """Set two records side by side, per step if both know their steps. See `report` for the paths.

    One run against another proves little on a noisy machine: `paceline.race` does.
    """
    if a == b == STANDARD_INPUT:
        raise InputError("Standard input can be only one of the two records.")
    first, second = read_record(a), read_record(b)
    return Comparison((first._label, second._label), (first._account, second._account))
