"""Rules about what a program does beside its work."""

from paceline.findings.view import View
from paceline.timing.evidence import Finding
from paceline.timing.sections import duration


def logging(view: View) -> Finding | None:
    cost_s = view.sampled_s(lambda cost: cost.cause == "logging")
    is_sb3 = view.library == "stable_baselines3"
    return Finding(
        id="logging",
        measured=f"Printing, flushing and saving take {duration(cost_s / view.steps)} a step.",
        cost_s=cost_s,
        where=view.where(lambda cost: cost.cause == "logging"),
        fix="Log and save now and then, not on every step.",
        code="if self.n_calls % 1000 == 0:  # In a callback; also learn(..., log_interval=100).\n"
        "    ..."
        if is_sb3
        else "if step % 1000 == 0:\n    ...",
    )


def gc_pauses(view: View) -> Finding | None:
    started = (each for each in view.account.processes if view.has_started(each.name))
    process = max(started, key=lambda each: each.gc_s, default=None)
    if process is None or process.gc_s < 0.05 * process.wall_s or process.gc_s < 0.1:
        return None
    return Finding(
        id="gc-pauses",
        measured=f"The garbage collector ran {process.gc_count:,} times in {process.name}.",
        cost_s=process.gc_s,
        fix="After set-up, take the heap out of its sight. Remove any gc.collect() from the loop, "
        "and keep experience in arrays, not in many small objects.",
        code="gc.freeze()\ngc.set_threshold(100_000)",
    )
