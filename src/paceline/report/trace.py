"""An account as Chrome trace events.

An account keeps totals, not single events. So each stretch of the timeline shows its phases one
after another, at their true lengths, and any other lane is one stretch.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from paceline.timing.account import PHASES, Account, Lane, Moment

Event = dict[str, Any]


def trace_events(account: Account) -> list[Event]:
    pids = {name: n for n, name in enumerate(dict.fromkeys(e.process for e in account.lanes), 1)}
    events = [_name("process_name", name, pid, 0) for name, pid in pids.items()]
    for index, lane in enumerate(account.lanes):
        pid, tid = pids[lane.process], 2 * index + 1
        if lane.phases:
            events.append(_name("thread_name", lane.name, pid, tid))
            moments = moments_of(account, lane)
            events += ({**each, "pid": pid, "tid": tid} for each in _phases(moments))
        if lane.spans:
            events.append(_name("thread_name", f"{lane.name}: span totals", pid, tid + 1))
            events += ({**e, "pid": pid, "tid": tid + 1} for e in _spans(lane, account.parents))
    for at_s, steps_per_s in throughput(account):
        events.append({**_event("steps/s", "C", at_s), "pid": 1, "args": {"value": steps_per_s}})
    return events


def moments_of(account: Account, lane: Lane) -> list[Moment]:
    """From nothing to the lane's totals. Without steps of its own, the timeline is a worker's."""
    has_timeline = lane is account.lanes[0] and (lane.count("env_step") or not lane.costs)
    end = Moment(account.steps, {name: stats.total_s for name, stats in lane.phases.items()})
    return [Moment(0, {}), *(account.timeline if has_timeline else ()), end]


def throughput(account: Account) -> list[tuple[float, float]]:
    """The steps a second of each stretch, set-up left out, by the wall time at its end."""
    points, moments = [], [Moment(0, {}), *account.timeline]
    # Stretches that each end with an update do not swing between collecting and learning.
    updated = [b for a, b in pairwise(moments) if _update_s(b) > _update_s(a)]
    for before, after in pairwise([moments[0], *updated] if len(updated) > 2 else moments):
        if (seconds := _working_s(after) - _working_s(before)) > 0:
            points.append((sum(after.phases_s.values()), (after.steps - before.steps) / seconds))
    return points


def _update_s(moment: Moment) -> float:
    return moment.phases_s.get("update", 0)


def _working_s(moment: Moment) -> float:
    return sum(seconds for phase, seconds in moment.phases_s.items() if phase != "setup")


def _phases(moments: list[Moment]) -> Iterator[Event]:
    at_s, shown = 0.0, dict.fromkeys(PHASES, 0.0)
    for moment in moments[1:]:
        for phase in PHASES:
            # Some time is told apart only later, so a total may have been too high for a while.
            total_s = min(moment.phases_s.get(phase, 0), moments[-1].phases_s.get(phase, 0))
            if (seconds := total_s - shown[phase]) > 0:
                yield {**_event(phase, "X", at_s), "cat": "phase", "dur": seconds * 1e6}
                at_s, shown[phase] = at_s + seconds, total_s


def _spans(lane: Lane, parents: Mapping[str, str]) -> Iterator[Event]:
    """Side by side, each within its parent if it has one."""
    free_at: dict[str | None, float] = {None: 0.0}
    for name, stats in lane.spans.items():
        parent = parents.get(name) if parents.get(name) in free_at else None
        free_at[name] = at_s = free_at[parent]
        free_at[parent] += stats.total_s
        slice_ = {"cat": "span", "dur": stats.total_s * 1e6, "args": stats.summary()}
        yield {**_event(name, "X", at_s), **slice_}


def _event(name: str, kind: str, at_s: float) -> Event:
    return {"name": name, "ph": kind, "ts": at_s * 1e6, "tid": 0}


def _name(key: str, name: str, pid: int, tid: int) -> Event:
    return {**_event(key, "M", 0), "pid": pid, "tid": tid, "args": {"name": name}}
