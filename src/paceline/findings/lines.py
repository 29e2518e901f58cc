"""Rules about single lines of an environment's step. Each quotes them, with a faster form."""

from collections.abc import Callable

from paceline.findings.rewrites import allocations, frames, scalars
from paceline.findings.view import AccountView, CostFilter
from paceline.timing.data.evidence import Cost, Finding, Operands, TracedLine
from paceline.timing.data.hotspots import ChargedLine, charged_lines, file_and_line
from paceline.timing.display.sections import duration

_MAX_QUOTED_LINES = 8
_MIN_LINE_SHARE = 0.01
"""A line is quoted only if it takes this share of the step."""

# These are the shares of a line's time that its faster form saves, as the benchmarks measure them.
_PANDAS_SAVING = 0.95
_SAVINGS: dict[Operands, float] = {"scalars": 0.8, "arrays": 0.55, "tensors": 0.7}

_MIN_PANDAS_SHARE_OF_STEP = 0.2
_MIN_SHARE_FOR_A_GENERAL_FORM = 0.05
_MIN_TINY_SHARE_OF_STEP = 0.1
_PAGE_BYTES = 4096
_MIN_FAULTS_PER_STEP = 1
_MIN_FAULTED_TO_KEPT = 2
"""Memory churns if this many times more of it is paged in than the process keeps."""
_MALLOC_VARIABLES = "MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000"


def pandas_in_step(view: AccountView) -> Finding | None:
    """The step calls pandas, which takes tens of microseconds even to look one value up."""
    lines = _costliest_lines(view, _is_pandas)
    pandas_s = _seconds(view, lines)
    if not lines or pandas_s < _MIN_PANDAS_SHARE_OF_STEP * _step_s(view):
        return None
    cost_s = _PANDAS_SAVING * pandas_s
    traced = _traced_lines(view)

    def faster_form(line: ChargedLine) -> list[str]:
        found = traced.get((line.location.file, line.location.line))
        return frames.faster_form(line.location.source, found.tables if found else {})

    # A general example is worth reading only for a line that matters.
    lines = [
        line
        for line in lines
        if faster_form(line) != frames.GENERAL_FORM
        or _seconds(view, [line]) >= _MIN_SHARE_FOR_A_GENERAL_FORM * pandas_s
    ] or lines
    return Finding(
        id="pandas-in-step",
        measured=f"{_lines_take(view, lines)} in pandas. {_step_after(view, cost_s)}",
        cost_s=cost_s,
        where=view.where(_is_pandas, view.simulator_lanes),
        fix="Use pandas only while loading. Make arrays once, and index those in the step. Make "
        "them again whenever the table changes.",
        code=_quoted(lines, faster_form),
    )


def _is_pandas(cost: Cost) -> bool:
    return cost.call.startswith("pandas.") and cost.cause != "logging"


def numpy_on_scalars(view: AccountView) -> Finding | None:
    """The step calls NumPy or PyTorch on values so small that the call is all the cost."""
    traced = _traced_lines(view)

    def operands_of(line: ChargedLine) -> Operands:
        return traced[line.location.file, line.location.line].operands

    def has_faster_form(cost: Cost) -> bool:
        line = _traced_line_of(cost, traced)
        if line is None or cost.charged_line is None or cost.cause in ("logging", "network"):
            return False
        return scalars.faster_form(cost.charged_line.source, line.operands) is not None

    lines = _costliest_lines(view, has_faster_form)
    if not lines or _seconds(view, lines) < _MIN_TINY_SHARE_OF_STEP * _step_s(view):
        return None
    cost_s = sum(_SAVINGS[operands_of(line)] * _seconds(view, [line]) for line in lines)
    fix = "A library's call costs far more than arithmetic on a few numbers, so use Python's own."
    if any(operands_of(line) == "tensors" for line in lines):
        fix += " Keep the state in floats or in NumPy arrays, and make no tensor in the step."
    return Finding(
        id="numpy-on-scalars",
        measured=f"{_lines_take(view, lines)} in NumPy or PyTorch calls on single numbers or tiny "
        f"arrays. {_step_after(view, cost_s)}",
        cost_s=cost_s,
        where=view.where(has_faster_form, view.simulator_lanes),
        fix=fix,
        code=_quoted(
            lines, lambda line: scalars.faster_form(line.location.source, operands_of(line)) or []
        ),
    )


def allocation_churn(view: AccountView) -> Finding | None:
    """The step makes large arrays, whose memory the kernel takes back and pages in again."""
    traced = _traced_lines(view)
    min_faults = _MIN_FAULTS_PER_STEP * view.steps / len(view.simulator_lanes)

    def causes_faults(cost: Cost) -> bool:
        line = _traced_line_of(cost, traced)
        return line is not None and line.page_faults >= min_faults

    lines = _costliest_lines(view, causes_faults)
    names = {lane.process for lane in view.simulator_lanes}
    processes = [process for process in view.account.processes if process.name in names]
    if not lines or not processes:
        return None
    faults = sum(line.page_faults for lane in view.simulator_lanes for line in lane.traced_lines)
    kept_bytes = sum(
        max(point.resident for point in process.memory) - process.memory[0].resident
        for process in processes
        if process.memory
    )
    if faults * _PAGE_BYTES < _MIN_FAULTED_TO_KEPT * kept_bytes:
        return None
    system_s = sum(process.system_s for process in processes) / len(view.simulator_lanes)
    cost_s = min(system_s, _seconds(view, lines))
    quoted = _quoted(lines, lambda line: allocations.faster_form(line.location.source))
    return Finding(
        id="allocation-churn",
        measured=f"Large arrays are made afresh in each step, so the kernel pages them in again, "
        f"with {faults / view.steps:,.0f} page faults a step. {_step_after(view, cost_s)}",
        cost_s=cost_s,
        where=view.where(causes_faults, view.simulator_lanes),
        fix="Make the arrays once, and write into them. Copy one that is returned or kept. Or, "
        f"with no edit, have glibc keep freed memory: start Python with `{_MALLOC_VARIABLES}`",
        code=quoted,
        race=view.race_command(variable=_MALLOC_VARIABLES),
    )


def _traced_lines(view: AccountView) -> dict[tuple[str, int], TracedLine]:
    lines = (line for lane in view.simulator_lanes for line in lane.traced_lines)
    return {(line.file, line.line): line for line in lines}


def _traced_line_of(cost: Cost, traced: dict[tuple[str, int], TracedLine]) -> TracedLine | None:
    location = cost.charged_line
    return None if location is None else traced.get((location.file, location.line))


def _costliest_lines(view: AccountView, matches: CostFilter) -> list[ChargedLine]:
    """The costliest of the user's lines in the step, counting only the samples that match."""
    costs = (cost for lane in view.simulator_lanes for cost in lane.costs)
    lines = charged_lines(cost for cost in costs if cost.phase == "env_step" and matches(cost))
    min_seconds = _MIN_LINE_SHARE * _step_s(view) * len(view.simulator_lanes)
    notable = [line for line in lines if line.location.is_users and line.seconds >= min_seconds]
    return notable[:_MAX_QUOTED_LINES]


def _seconds(view: AccountView, lines: list[ChargedLine]) -> float:
    """The wall time of lines, which the simulator lanes run in parallel."""
    return sum(line.seconds for line in lines) / len(view.simulator_lanes)


def _step_s(view: AccountView) -> float:
    return view.mean_over_simulators(lambda lane: lane.seconds("env_step"))


def _per_step(view: AccountView, wall_s: float) -> str:
    return duration(wall_s * len(view.simulator_lanes) / view.steps)


def _lines_take(view: AccountView, lines: list[ChargedLine]) -> str:
    subject = "One line spends" if len(lines) == 1 else f"{len(lines)} lines spend"
    return f"{subject} {_per_step(view, _seconds(view, lines))} a step"


def _step_after(view: AccountView, saved_s: float) -> str:
    before_s = _step_s(view)
    after = _per_step(view, max(0.0, before_s - saved_s))
    return f"The fix would take the step from {_per_step(view, before_s)} to about {after}."


def _quoted(lines: list[ChargedLine], faster_form: Callable[[ChargedLine], list[str]]) -> str:
    """Quote each line in a comment, and follow it with its faster form."""
    blocks = []
    for line in lines:
        quote = f"# {file_and_line(line.location)} is: {line.location.source}"
        blocks.append("\n".join([quote, *faster_form(line)]))
    return "\n\n".join(blocks)
