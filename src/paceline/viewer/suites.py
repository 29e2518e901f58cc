"""A suite's folder, as the page gets it while its runs go on."""

import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paceline.base.text import printable
from paceline.bench.job import Job
from paceline.bench.plan import Plan, read_plan
from paceline.bench.scoring import score
from paceline.bench.standings import Standing, Standings
from paceline.bench.tables import sections
from paceline.runs.folder import SUITE_FILE
from paceline.settings.references import label
from paceline.timing.sections import Table
from paceline.viewer.confinement import stamp

_WORST_FIRST = ("running", "damaged", "changed", "failed", "dead", "stopped", "waiting", "finished")
_STATES = {"changed": "damaged", "waiting": "stopped"}


def plain_sections(parts: Iterable[str | Table]) -> list[Any]:
    return [[each.head, *each.rows] if isinstance(each, Table) else each for each in parts]


class SuiteView:
    def __init__(self, key: str, home: Path) -> None:
        self._key, self._home, self._standings = key, home, Standings(home, stamp)
        self._stamp, self._jobs = 0, list[Job]()
        self._plan: Plan
        self._scored: tuple[object, list[Any]] = (None, [])

    def _read(self) -> list[Standing]:
        if (now := stamp(self._home / SUITE_FILE)) != self._stamp or not now:
            self._plan = read_plan(self._home)
            self._jobs, self._stamp = self._plan.jobs(), now
        return [self._standings.of(job) for job in self._jobs]

    def _key_of(self, run: Standing) -> str:
        return posixpath.normpath(f"{self._key}/{run.job.path.as_posix()}")

    def summary(self) -> dict[str, Any]:
        runs = self._read()
        state = min((each.state for each in runs), key=_WORST_FIRST.index)
        return {
            "state": _STATES.get(state, state),
            "runs": [sum(each.state == "finished" for each in runs), len(runs)],
            "active": [self._key_of(each) for each in runs if each.state == "running"],
            "scores": str(hash((self._stamp, *((each.state, each.steps) for each in runs)))),
            "written": self._stamp / 1e9,
        }

    def scores(self) -> dict[str, Any]:
        runs = self._read()
        ended = (
            self._stamp,
            [each for each in runs if each.state == "finished" or each.has_failed],
        )
        if self._scored[0] != ended:  # Only then is it worth resampling again.
            self._scored = ended, plain_sections(sections(score(self._plan, runs)))
        groups: dict[str, list[dict[str, Any]]] = {}
        for run in runs:
            job, figures = run.job, run._asdict()
            name = printable(f"{label(job.env)} {job.variant}".strip())
            figures |= {"job": None, "seed": job.seed, "share": min(1, run.steps / job.steps)}
            groups.setdefault(name, []).append({**figures, "key": self._key_of(run)})
        return {"groups": list(groups.items()), "sections": self._scored[1]}
