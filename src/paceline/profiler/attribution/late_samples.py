"""Move the samples that Python took late back to the lines in which they fell due."""

import math
from collections import defaultdict

from paceline.profiler.sampling.stacks import Stack
from paceline.profiler.sampling.tracer import LineTimes, StepTracer
from paceline.timing.data.evidence import TracedLine

_MIN_TRACED_STEPS = 3
_STANDARD_ERRORS = 2
# The tracer's own time in an interval is from one to two times the shortest interval.
_LIKELY_TRACER_FACTOR = 1.5
_MAX_TRACER_FACTOR = 2
_EVENTS_OF_A_LONG_STEP = 10_000
"""A step with this many lines and calls repeats its lines so often that tracing one is enough."""


def corrected(on_cpu_s: dict[Stack, float], tracer: StepTracer, calls: int) -> dict[Stack, float]:
    """Correct the seconds on a CPU of the stacks that were sampled in `calls` calls of `step`.

    Samples see every step, and tracing only a few, which it also slows. So samples stand, except
    that a line which clearly has too few gets the rest from those which have too many.
    """
    has_enough = tracer.traced_steps >= _MIN_TRACED_STEPS or tracer.events >= _EVENTS_OF_A_LONG_STEP
    if not has_enough or not tracer.traced_steps or tracer.reason_to_stop:
        return on_cpu_s
    lines = dict(tracer.lines)
    scale = calls / tracer.total_weight
    stacks_by_line: dict[tuple[str, int], list[Stack]] = defaultdict(list)
    surplus_s: dict[Stack, float] = {}
    for stack, seconds in on_cpu_s.items():
        if stack.is_in_hook:
            surplus_s[stack] = seconds
        elif stack.places and not stack.call:
            stacks_by_line[stack.places[0].file, stack.places[0].line].append(stack)

    lacking_s: dict[Stack, float] = {}
    for key, line in lines.items():
        sampled_s = sum(on_cpu_s[stack] for stack in stacks_by_line[key])
        least_s, likely_s, most_s = (scale * seconds for seconds in _own_seconds(line, tracer))
        if sampled_s < least_s:
            lacking_s[line.stack] = likely_s - sampled_s
        elif sampled_s > most_s:
            for stack in stacks_by_line[key]:
                surplus_s[stack] = on_cpu_s[stack] * (1 - most_s / sampled_s)

    all_lacking_s, all_surplus_s = sum(lacking_s.values()), sum(surplus_s.values())
    moved_s = min(all_lacking_s, all_surplus_s)
    if moved_s <= 0:
        return on_cpu_s
    result = defaultdict(float, on_cpu_s)
    for stack, seconds in surplus_s.items():
        result[stack] -= seconds * moved_s / all_surplus_s
    for stack, seconds in lacking_s.items():
        result[stack] += seconds * moved_s / all_lacking_s
    return result


def _own_seconds(line: LineTimes, tracer: StepTracer) -> tuple[float, float, float]:
    """Return the least, the likeliest and the most of a line's own time in the traced steps."""
    tracer_s = tracer.shortest_interval_s * line.intervals
    variance = max(0.0, line.clipped_squares - line.clipped_s**2 / tracer.traced_steps)
    margin_s = _MAX_TRACER_FACTOR * tracer_s + _STANDARD_ERRORS * math.sqrt(variance)
    likely_s = line.clipped_s - _LIKELY_TRACER_FACTOR * tracer_s
    return line.clipped_s - margin_s, likely_s, max(0.0, line.own_s - tracer_s)


def traced_lines(tracer: StepTracer, calls: int) -> list[TracedLine]:
    """List the lines that work on tiny values or on tables, or cause page faults."""
    # One or two steps could have page faults by chance.
    scale = calls / tracer.total_weight if tracer.traced_steps >= _MIN_TRACED_STEPS else 0
    lines = []
    for (file, number), line in dict(tracer.lines).items():
        tables = {name: type(table).__name__ for name, table in line.values.tables.items()}
        if line.operands or line.page_faults or tables:
            page_faults = round(scale * line.page_faults)
            lines.append(TracedLine(file, number, line.operands, page_faults, tables))
    return lines
