"""Convert a time account to Chrome trace events.

An account keeps totals, not single events. So within each interval of the main lane's timeline,
the trace shows the phases one after another, each with its true total length. The other lanes
have no timeline, so each is a single interval.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from paceline.timing.account import PHASES, Account, Lane, Moment

Event = dict[str, Any]


def trace_events(account: Account, remarks: Sequence[str] = ()) -> list[Event]:
    """Return the events. Each lane gets one trace thread for its phases and one for its spans.

    Each of the `remarks` becomes a marker at the end of the trace.
    """
    process_names = dict.fromkeys(lane.process for lane in account.lanes)
    pids = {name: pid for pid, name in enumerate(process_names, 1)}
    events = [_name_event("process_name", name, pid, 0) for name, pid in pids.items()]
    for index, lane in enumerate(account.lanes):
        pid = pids[lane.process]
        if lane.phases:
            tid = 2 * index + 1
            events.append(_name_event("thread_name", lane.name, pid, tid))
            for event in _phase_events(_moments_of(account, lane)):
                events.append({**event, "pid": pid, "tid": tid})
        if lane.spans:
            tid = 2 * index + 2
            events.append(_name_event("thread_name", f"{lane.name}: span totals", pid, tid))
            for event in _span_events(lane, account.parents):
                events.append({**event, "pid": pid, "tid": tid})
    for at_s, steps_per_s in throughput(account):
        events.append({**_event("steps/s", "C", at_s), "pid": 1, "args": {"value": steps_per_s}})
    for remark in remarks:
        events.append({**_event(remark, "i", account.wall_s), "pid": 1, "s": "g"})
    return events


def _moments_of(account: Account, lane: Lane) -> list[Moment]:
    """Return a lane's cumulative phase times, from zero up to its totals.

    The account's timeline belongs to the main lane, except in a profile whose main lane took no
    steps: there it was recorded in a worker.
    """
    has_timeline = lane is account.lanes[0] and (lane.count("env_step") or not lane.costs)
    end = Moment(account.steps, {name: stats.total_s for name, stats in lane.phases.items()})
    return [Moment(0, {}), *(account.timeline if has_timeline else ()), end]


def throughput(account: Account) -> list[tuple[float, float]]:
    """Return the wall time at the end of each interval, and its steps a second without set-up."""
    moments = [Moment(0, {}), *account.timeline]
    # If every interval ends with an update, the rate does not swing between rollouts and updates.
    after_updates = [b for a, b in pairwise(moments) if _update_s(b) > _update_s(a)]
    if len(after_updates) > 2:
        moments = [moments[0], *after_updates]
    points = []
    for before, after in pairwise(moments):
        seconds = _working_s(after) - _working_s(before)
        if seconds > 0:
            points.append((sum(after.phases_s.values()), (after.steps - before.steps) / seconds))
    return points


def _update_s(moment: Moment) -> float:
    return moment.phases_s.get("update", 0)


def _working_s(moment: Moment) -> float:
    return sum(seconds for phase, seconds in moment.phases_s.items() if phase != "setup")


def _phase_events(moments: list[Moment]) -> Iterator[Event]:
    at_s = 0.0
    shown_s = dict.fromkeys(PHASES, 0.0)
    for moment in moments[1:]:
        for phase in PHASES:
            # Some time is moved to another phase later, so an early total can exceed the final one.
            total_s = min(moment.phases_s.get(phase, 0), moments[-1].phases_s.get(phase, 0))
            seconds = total_s - shown_s[phase]
            if seconds > 0:
                yield {**_event(phase, "X", at_s), "cat": "phase", "dur": seconds * 1e6}
                at_s += seconds
                shown_s[phase] = total_s


def _span_events(lane: Lane, parents: Mapping[str, str]) -> Iterator[Event]:
    """Lay out the spans' totals one after another, each within its parent if it has one."""
    next_start_s: dict[str | None, float] = {None: 0.0}
    for name, stats in lane.spans.items():
        parent = parents.get(name) if parents.get(name) in next_start_s else None
        at_s = next_start_s[parent]
        next_start_s[name] = at_s
        next_start_s[parent] += stats.total_s
        details = {"cat": "span", "dur": stats.total_s * 1e6, "args": stats.summary()}
        yield {**_event(name, "X", at_s), **details}


def _event(name: str, kind: str, at_s: float) -> Event:
    """Return an event. The kinds are "X" (duration), "C" (counter), "i" (marker) and "M" (name)."""
    return {"name": name, "ph": kind, "ts": at_s * 1e6, "tid": 0}


def _name_event(key: str, name: str, pid: int, tid: int) -> Event:
    return {**_event(key, "M", 0), "pid": pid, "tid": tid, "args": {"name": name}}
