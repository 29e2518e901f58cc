"""Read a suite's folder for the page, while the suite's runs go on."""

import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from paceline.base.text import printable
from paceline.bench.planning.job import Job
from paceline.bench.planning.plan import Plan, read_plan
from paceline.bench.results.scoring import score
from paceline.bench.results.summaries import RunSummaries, RunSummary
from paceline.bench.results.tables import sections
from paceline.runs.folder import SUITE_FILE
from paceline.settings.references import label
from paceline.timing.display.sections import Table
from paceline.viewer.file_checks import checked_stamp

# A suite's state is the first of these that any of its runs has.
_STATES_BY_PRIORITY = (
    "running",
    "damaged",
    "changed",
    "failed",
    "dead",
    "stopped",
    "waiting",
    "finished",
)
_STATE_SHOWN_AS = {"changed": "damaged", "waiting": "stopped"}


def json_sections(parts: Iterable[str | Table]) -> list[Any]:
    """Convert a report's sections for JSON. Text stays text, and a table becomes a list of rows."""
    return [[each.head, *each.rows] if isinstance(each, Table) else each for each in parts]


class SuiteView:
    def __init__(self, key: str, home: Path) -> None:
        self._key = key
        self._suite_folder = home
        self._summaries = RunSummaries(home, checked_stamp)
        self._plan: Plan
        self._plan_stamp = 0
        self._jobs: list[Job] = []
        self._score_sections: list[Any] = []
        self._score_inputs: object = None
        """The plan's stamp and the ended runs from which `_score_sections` were computed."""

    def _read(self) -> list[RunSummary]:
        stamp = checked_stamp(self._suite_folder / SUITE_FILE)
        if stamp != self._plan_stamp or not stamp:  # If the plan is gone, reading it says so.
            self._plan = read_plan(self._suite_folder)
            self._jobs = self._plan.jobs()
            self._plan_stamp = stamp
        return [self._summaries.of(job) for job in self._jobs]

    def _key_of(self, run: RunSummary) -> str:
        """Return the key that the catalogue gives the run's folder."""
        return posixpath.normpath(f"{self._key}/{run.job.path.as_posix()}")

    def summary(self) -> dict[str, Any]:
        """Return what the page's list shows. When `scores` changes, the page fetches them."""
        runs = self._read()
        state = min((each.state for each in runs), key=_STATES_BY_PRIORITY.index)
        return {
            "state": _STATE_SHOWN_AS.get(state, state),
            "runs": [sum(each.state == "finished" for each in runs), len(runs)],
            "active": [self._key_of(each) for each in runs if each.state == "running"],
            "scores": str(hash((self._plan_stamp, *((each.state, each.steps) for each in runs)))),
            "written": self._plan_stamp / 1e9,
        }

    def scores(self) -> dict[str, Any]:
        """Return the runs, grouped by environment and variant, and the tables of scores."""
        runs = self._read()
        ended = [run for run in runs if run.state == "finished" or run.has_failed]
        inputs = (self._plan_stamp, ended)
        if inputs != self._score_inputs:  # The bootstrap is slow, so it runs only when needed.
            self._score_sections = json_sections(sections(score(self._plan, runs)))
            self._score_inputs = inputs
        groups: dict[str, list[dict[str, Any]]] = {}
        for run in runs:
            job = run.job
            fields = run._asdict()
            name = printable(f"{label(job.env)} {job.variant}".strip())
            fields |= {"job": None, "seed": job.seed, "share": min(1, run.steps / job.steps)}
            groups.setdefault(name, []).append({**fields, "key": self._key_of(run)})
        return {"groups": list(groups.items()), "sections": self._score_sections}
