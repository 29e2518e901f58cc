"""Rules about time that a program spends on logging and on garbage collection."""

from paceline.findings.view import AccountView
from paceline.timing.data.evidence import Cost, Finding
from paceline.timing.display.sections import duration

_MIN_GC_S = 0.1
_MIN_GC_SHARE = 0.05


def logging(view: AccountView) -> Finding | None:
    """The program spends time on printing, flushing or saving."""
    cost_s = view.sampled_s(_is_logging)
    if view.library == "stable_baselines3":
        condition = (
            "if self.n_calls % 1000 == 0:  # In a callback; also learn(..., log_interval=100)."
        )
    else:
        condition = "if step % 1000 == 0:"
    return Finding(
        id="logging",
        measured=f"Printing, flushing and saving take {duration(cost_s / view.steps)} a step.",
        cost_s=cost_s,
        where=view.where(_is_logging),
        fix="Log and save now and then, not on every step.",
        code=f"{condition}\n    ...",
    )


def _is_logging(cost: Cost) -> bool:
    return cost.cause == "logging"


def gc_pauses(view: AccountView) -> Finding | None:
    """The garbage collector runs for a long time in one of the processes."""
    processes = (each for each in view.account.processes if view.is_past_setup(each.name))
    process = max(processes, key=lambda each: each.gc_s, default=None)
    if process is None or process.gc_s < max(_MIN_GC_S, _MIN_GC_SHARE * process.wall_s):
        return None
    return Finding(
        id="gc-pauses",
        measured=f"The garbage collector ran {process.gc_count:,} times in {process.name}.",
        cost_s=process.gc_s,
        fix="After set-up, take the heap out of its sight. Remove any gc.collect() from the loop, "
        "and keep experience in arrays, not in many small objects.",
        code="gc.freeze()\ngc.set_threshold(100_000)",
    )
