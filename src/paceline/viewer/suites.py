"""Read a suite's folder for the page, while the suite's runs go on."""

import posixpath
import time
from collections import deque
from pathlib import Path
from typing import Any

from paceline.base.text import printable
from paceline.bench.execution.heartbeats import SchedulerStates
from paceline.bench.planning.job import Job
from paceline.bench.planning.plan import Plan, read_plan
from paceline.bench.results.scoring import score
from paceline.bench.results.summaries import RunSummaries, RunSummary
from paceline.bench.results.tables import sections
from paceline.runs.folder import SUITE_FILE
from paceline.runs.status import Status
from paceline.settings.references import label
from paceline.viewer.file_checks import checked_stamp
from paceline.viewer.run_data import json_sections

# A suite's state is the first of these that any of its runs or schedulers has.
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
_MIN_RUNS_PER_TURN = 32
_MAX_FAILURES = 5


class SuiteView:
    def __init__(self, key: str, home: Path) -> None:
        self._key = key
        self._suite_folder = home
        self._summaries = RunSummaries(home, checked_stamp)
        self._schedulers = SchedulerStates(home, checked_stamp)
        self._plan: Plan
        self._plan_stamp = 0
        self._jobs: list[Job] = []
        self._keys: list[str] = []
        """The key that the catalogue gives each job's folder."""
        self._runs: list[RunSummary | None] = []
        """What was last read of each job."""
        self._turns: deque[int] = deque()
        """The jobs' indices, beginning with the one that was read longest ago."""
        self._score_sections: list[Any] = []
        self._score_inputs: object = None
        """The plan's stamp and the runs' results from which `_score_sections` were computed."""

    def _read_plan(self) -> None:
        stamp = checked_stamp(self._suite_folder / SUITE_FILE)
        if stamp != self._plan_stamp or not stamp:  # If the plan is gone, reading it says so.
            self._plan = read_plan(self._suite_folder)
            self._jobs = self._plan.jobs()
            self._keys = [
                posixpath.normpath(f"{self._key}/{job.path.as_posix()}") for job in self._jobs
            ]
            self._runs = [None] * len(self._jobs)
            self._turns = deque(range(len(self._jobs)))
            self._plan_stamp = stamp

    def _read_runs(self, deadline: float) -> None:
        """Read the runs that are running, and until `deadline` the others in turn."""
        for index, run in enumerate(self._runs):
            if run is not None and run.state == "running":
                self._runs[index] = self._summaries.of(run.job)
        for count in range(len(self._turns)):
            if count >= _MIN_RUNS_PER_TURN and time.monotonic() > deadline:
                break
            index = self._turns[0]
            self._runs[index] = self._summaries.of(self._jobs[index])
            self._turns.rotate(-1)

    def _runs_that_were_read(self) -> list[RunSummary]:
        return [run for run in self._runs if run is not None]

    def summary(self, deadline: float) -> dict[str, Any]:
        """Return what the page's list shows. When `scores` changes, the page fetches them."""
        self._read_plan()
        scheduler_states = self._schedulers.read()
        self._read_runs(deadline)
        runs = self._runs_that_were_read()
        written = self._plan_stamp / 1e9
        if len(runs) < len(self._jobs):
            return {"state": "unread", "written": written}
        states = {run.state for run in runs}
        if states != {"finished"}:
            states |= scheduler_states
        state = min(states, key=_STATES_BY_PRIORITY.index)
        return {
            "state": _STATE_SHOWN_AS.get(state, state),
            "cause": _describe_failures(runs, state),
            "runs": [sum(each.state == "finished" for each in runs), len(runs)],
            "groups": self._keys_by_group(),
            "scores": str(hash((self._plan_stamp, *((each.state, each.steps) for each in runs)))),
            "written": written,
        }

    def _keys_by_group(self) -> list[dict[str, Any]]:
        """Return the keys of the seeds of each environment and variant."""
        groups: dict[tuple[str, str], dict[str, Any]] = {}
        for job, key in zip(self._jobs, self._keys, strict=True):
            if (job.env, job.variant) not in groups:
                names = {"env": printable(label(job.env)), "variant": printable(job.variant)}
                groups[job.env, job.variant] = {**names, "keys": []}
            groups[job.env, job.variant]["keys"].append(key)
        return list(groups.values())

    def scores(self) -> dict[str, Any] | None:
        """Return each run by its key, and the tables of scores, as of the last `summary`."""
        runs = self._runs_that_were_read()
        if not runs or len(runs) < len(self._jobs):
            return None
        # Of a run that is under way, the tables show only that it is.
        inputs = (self._plan_stamp, [run.state if run.state == "running" else run for run in runs])
        if inputs != self._score_inputs:  # The bootstrap is slow, so it runs only when needed.
            self._score_sections = json_sections(sections(score(self._plan, runs)))
            self._score_inputs = inputs
        by_key = {
            key: {
                "state": run.state,
                "seed": run.job.seed,
                "share": min(1, run.steps / run.job.steps),
                "mean_return": run.mean_return,
                "cause": run.cause,
            }
            for key, run in zip(self._keys, runs, strict=True)
        }
        return {"runs": by_key, "sections": self._score_sections}


def _describe_failures(runs: list[RunSummary], suite_state: str) -> str | None:
    failures = [run for run in runs if run.has_failed or run.state == "dead"]
    if not failures:
        return Status("dead").summary()["cause"] if suite_state == "dead" else None
    lines = [f"{run.job}: {run.state}. {run.cause}" for run in failures[:_MAX_FAILURES]]
    if len(failures) > _MAX_FAILURES:
        lines.append(f"{len(failures) - _MAX_FAILURES:,} more runs did not end well.")
    return "\n".join(map(printable, lines))
