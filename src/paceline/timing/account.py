"""The time account as users get it, and the functions that add to one."""

from typing import Any

import msgspec

from paceline.timing.data.account_data import AccountData, Moment
from paceline.timing.data.evidence import PHASES, Phase, Process
from paceline.timing.data.lane import Lane

__all__ = [
    "PHASES",
    "Account",
    "Lane",
    "Moment",
    "Phase",
    "add_lane",
    "add_process",
    "mark_timeline",
]

_MAX_TIMELINE_POINTS = 256


class Account(AccountData):
    """Where the time went. `print` it for a table; `to_dict` gives what `--json` prints."""

    def to_dict(self) -> dict[str, Any]:
        lanes = [lane.summary() for lane in self.lanes]
        return {
            "wall_s": self.wall_s if self.lanes[0].phases else None,
            "steps": self.steps,
            "steps_per_s": self.steps_per_s,
            "evaluation_steps": self.evaluation_steps,
            "ceiling_steps_per_s": self.ceiling_steps_per_s,
            "phases": lanes[0]["phases"],
            "spans": {name: stats.summary() for name, stats in self.spans.items()},
            "findings": msgspec.to_builtins(self.findings),
            "notes": self.notes,
            "lanes": lanes,
            "processes": [process.summary() for process in self.processes],
        }

    # The display code is imported on first use, because a worker never shows its account.

    def __repr__(self) -> str:
        from paceline.timing.display.table import account_table

        return account_table(self)

    def _repr_html_(self) -> str:
        from paceline.timing.display.markup import account_html

        return account_html(self)


def add_lane(account: Account, lane: Lane) -> None:
    """Merge `lane` into the account's lane of the same name, which is created if there is none."""
    target = next((each for each in account.lanes if each.name == lane.name), None)
    if target is None:
        target = Lane(lane.name, process=lane.process, is_lock_step=lane.is_lock_step)
        account.lanes.append(target)
    target.merge(lane)


def add_process(account: Account, process: Process) -> None:
    """Add `process` to the account's entry of the same name, which is created if there is none."""
    target = next((each for each in account.processes if each.name == process.name), None)
    if target is None:
        target = Process(process.name)
        account.processes.append(target)
    target.add(process)


def mark_timeline(account: Account) -> None:
    """Append the current step count and phase totals to the timeline.

    The last point is always the newest. Older points are dropped so that the timeline stays short
    and evenly spaced.
    """
    timeline = account.timeline
    if len(timeline) > _MAX_TIMELINE_POINTS // 2:
        # The new point replaces the last one, until that is a full spacing from the one before it.
        spacing = (timeline[-2].steps - timeline[0].steps) / (len(timeline) - 2)
        if timeline[-1].steps - timeline[-2].steps < spacing:
            timeline.pop()
    lane = account.lanes[0]
    totals = {name: stats.total_s for name, stats in lane.phases.items()}
    counts = {name: stats.count for name, stats in lane.phases.items()}
    counts["env_reset"] = lane.count("env_reset") + lane.hidden_resets
    timeline.append(Moment(account.steps, totals, counts))
    if len(timeline) > _MAX_TIMELINE_POINTS:
        timeline[:] = timeline[::2]
