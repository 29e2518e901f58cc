"""Run whole programs in alternating order, and compare them round by round."""

import importlib
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parent.parent
RACES = ROOT / "runs/races.jsonl"
# With these variables SBX keeps what it has compiled between runs, as paceline does.
JAX_CACHE = {
    "JAX_COMPILATION_CACHE_DIR": str(ROOT / "runs/jax_cache"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
THREAD_COUNTS = sorted({1, min(2, CORES), min(4, CORES), CORES})


@dataclass(frozen=True)
class Program:
    """A function of this package, run in a process of its own. It returns a dict with `rate`."""

    function: object
    arguments: dict
    variant: str = ""
    environment: dict = field(default_factory=dict)

    def run(self):
        name = f"{self.function.__module__}:{self.function.__name__}"
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch, "result.json")
            command = [sys.executable, "-m", __name__, name, json.dumps(self.arguments), result]
            path = os.pathsep.join([str(ROOT), str(ROOT / "src")])
            variables = {**os.environ, "PYTHONPATH": path, **self.environment}
            done = subprocess.run(
                command, cwd=scratch, env=variables, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(f"{name} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
            return json.loads(result.read_text())


def thread_limits(threads):
    """The variables that set a process's compute threads. PJRT_NPROC is JAX's."""
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
    return dict.fromkeys(names, str(threads))


def at_each_thread_count(function, arguments, variant="", **environment):
    return [
        Program(
            function,
            arguments,
            f"{variant}1 thread" if threads == 1 else f"{variant}{threads} threads",
            thread_limits(threads) | environment,
        )
        for threads in THREAD_COUNTS
    ]


def race(title, contenders, rounds, *, peer, floor, goal=None, unit="steps/s", max_mb=math.inf):
    """Print the first contender against the others, each at its best variant.

    `contenders` maps a name to its variants. Returns whether the floor over `peer` is met.
    """
    entries = [(name, program) for name, programs in contenders.items() for program in programs]
    results = [[] for _ in entries]
    for number in range(rounds):
        for index in range(len(entries))[:: -1 if number % 2 else 1]:
            name, program = entries[index]
            if number and _is_outclassed(index, name, entries, results):
                continue
            arguments = {**program.arguments, "seed": number}
            results[index].append(
                Program(program.function, arguments, "", program.environment).run()
            )

    print(f"\n{title}\n  {'':<36}{unit:>16}{'return':>9}{'peak MB':>9}   ours / theirs (range)")
    ratios, rates = {}, {}
    for name in contenders:
        own = [
            (each[1], runs) for each, runs in zip(entries, results, strict=True) if each[0] == name
        ]
        program, runs = max(own, key=lambda pair: (len(pair[1]), median(pair[1], "rate")))
        rates[name] = [run["rate"] for run in runs]
        ratios[name] = [
            ours["rate"] / run["rate"] for ours, run in zip(results[0], runs, strict=True)
        ]
        label = f"{name} ({program.variant})" if program.variant else name
        reached = median(runs, "return")
        print(
            f"  {label:<36}{median(runs, 'rate'):>16,.0f}"
            f"{'-' if reached is None else round(reached):>9}{median(runs, 'peak_mb'):>9.0f}   "
            + ("" if runs is results[0] else spread(ratios[name], "{:.2f}x"))
        )
    if shares := [run["shares"] for run in results[0] if "shares" in run]:
        print("  our time:", ", ".join(f"{k} {median(shares, k):.0%}" for k in shares[0]))
    RACES.parent.mkdir(exist_ok=True)
    with RACES.open("a") as file:
        print(json.dumps({"title": title, "rates": rates}), file=file)
    ratio = statistics.median(ratios[peer])
    target = f"floor {floor}x" + (
        f", goal {goal}x {'met' if ratio >= goal else 'missed'}" if goal else ""
    )
    if max_mb < math.inf:
        target += f", memory limit {max_mb} MB"
    fits = all(run["peak_mb"] < max_mb for run in results[0])
    return verdict(f"  {ratio:.2f}x {peer}: {target}", ratio >= floor and fits)


def _is_outclassed(index, name, entries, results):
    """Whether a variant's first round was too far behind its contender's best to be worth more."""
    rates = [
        runs[0]["rate"] for each, runs in zip(entries, results, strict=True) if each[0] == name
    ]
    return results[index][0]["rate"] < 0.7 * max(rates)


def median(runs, key):
    values = [run[key] for run in runs if run.get(key) is not None]
    return statistics.median(values) if values else None


def spread(values, form):
    middle, low, high = (form.format(each(values)) for each in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def verdict(text, is_met):
    print(f"{text}  [{'ok' if is_met else 'MISSED'}]", flush=True)
    return is_met


def peak_mb():
    """This process's own peak. `ru_maxrss` would also count that of the parent before `exec`."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # macOS gives bytes.
    (line,) = (line for line in status.read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6


if __name__ == "__main__":
    module, function = sys.argv[1].split(":")
    outcome = getattr(importlib.import_module(module), function)(**json.loads(sys.argv[2]))
    Path(sys.argv[3]).write_text(json.dumps({"peak_mb": peak_mb(), **outcome}))
