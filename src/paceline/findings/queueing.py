"""Take the time that was spent queued for a core out of an account."""

import statistics

import msgspec

from paceline.timing.account import Account, Lane, Phase
from paceline.timing.data.evidence import Cost, Usage


def without_queueing(account: Account) -> Account:
    """Return the account as it would be on an idle machine, as far as its totals go."""
    main, *others = account.lanes
    workers_queued_s = [sum(_queued_s(lane).values()) for lane in others if lane.count("env_step")]
    main_queued_s = _queued_s(main)
    if workers_queued_s:  # The main lane waits for its workers while they are queued.
        main_queued_s["wait"] = statistics.fmean(workers_queued_s)
    lanes = [_shortened(main, main_queued_s)]
    lanes += [_shortened(lane, _queued_s(lane)) for lane in others]
    return msgspec.structs.replace(account, lanes=lanes)


def _queued_s(lane: Lane) -> dict[Phase, float]:
    """How long a lane was queued in each phase. Without samples, that follows their lengths."""
    queued_s: dict[Phase, float] = dict.fromkeys(lane.phases, 0.0)
    for cost in lane.costs:
        queued_s[cost.phase] = queued_s.get(cost.phase, 0.0) + cost.queued_s
    if any(queued_s.values()) or lane.usage is None:
        return queued_s
    busy_phases: list[Phase] = [name for name in lane.phases if name not in ("setup", "wait")]
    share = min(1.0, (lane.usage.ready_s or 0.0) / (lane.seconds(*busy_phases) or 1))
    return {name: share * lane.seconds(name) for name in busy_phases}


def _shortened(lane: Lane, queued_s: dict[Phase, float]) -> Lane:
    kept_shares = {
        name: max(0.0, 1 - queued_s.get(name, 0.0) / (stats.total_s or 1))
        for name, stats in lane.phases.items()
    }
    phases = {
        name: msgspec.structs.replace(
            stats, total_s=stats.total_s * kept_shares[name], max_s=stats.max_s * kept_shares[name]
        )
        for name, stats in lane.phases.items()
    }
    knows_each_cost = any(cost.queued_s for cost in lane.costs)
    costs = [
        _less(cost, cost.queued_s)
        if knows_each_cost
        else _less(cost, cost.seconds * (1 - kept_shares.get(cost.phase, 1)))
        for cost in lane.costs
    ]
    usage = lane.usage
    if usage is not None:
        usage = Usage(usage.wall_s - sum(queued_s.values()), usage.cpu_s, ready_s=0.0)
    return msgspec.structs.replace(lane, phases=phases, costs=costs, usage=usage)


def _less(cost: Cost, seconds: float) -> Cost:
    off_cpu_s = max(0.0, cost.off_cpu_s - seconds)
    return msgspec.structs.replace(
        cost, seconds=max(0.0, cost.seconds - seconds), off_cpu_s=off_cpu_s, queued_s=0.0
    )
