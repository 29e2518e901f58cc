"""Measure the profiler's overhead and accuracy, and check `race` and the log reader."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import faults
from benchmarks.harness import ROOT, Program, spread, verdict
from tests import planted

_BIN = Path(sys.executable).parent
_PROFILERS = {
    "paceline": [_BIN / "paceline", "profile"],
    "cProfile": [sys.executable, "-m", "cProfile", "-o", "out"],
    "pyinstrument": [_BIN / "pyinstrument", "-o", "out.txt"],
    "py-spy": [_BIN / "py-spy", "record", "-o", "out.svg", "--", sys.executable],
}
# This loop runs `turn` once for each line of input, and prints its seconds per step. Two programs
# that take turns are affected alike when the machine's speed changes.
_TAKE_TURNS = """
import sys, time
turn()
print("done", flush=True)
while sys.stdin.readline():
    start = time.perf_counter()
    steps = turn()
    print((time.perf_counter() - start) / steps, "done", flush=True)
"""
_SB3 = """
import torch
from stable_baselines3 import PPO
torch.set_num_threads(1)
model = PPO("MlpPolicy", "CartPole-v1", n_steps=256, seed=0, device="cpu")
def turn():
    model.learn(256, reset_num_timesteps=False)
    return 256
"""
_BARE_LOOP = """
import gymnasium
env = gymnasium.make("CartPole-v1")
def turn():
    env.reset(seed=0)
    for step in range(20_000):
        if env.step(step & 1)[2]:
            env.reset()
    return 20_000
"""


def _step_times(code, profiler, turns):
    """Return the seconds per step of each turn, as pairs: without the profiler and with it."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "program.py").write_text(code + _TAKE_TURNS)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        programs = [
            subprocess.Popen([*command, "program.py"], cwd=scratch, text=True, **pipes)
            for command in ([sys.executable], profiler)
        ]

        def wait_for_turn_to_end(program):
            return next(line for line in program.stdout if line.endswith("done\n"))

        for program in programs:
            wait_for_turn_to_end(program)  # The first turn is the warm-up.
        times = {program: [] for program in programs}
        for number in range(turns):
            for program in reversed(programs) if number % 2 else programs:
                print(file=program.stdin, flush=True)
                times[program].append(float(wait_for_turn_to_end(program).split()[0]))
        for program in programs:
            program.communicate()
    return list(zip(*times.values(), strict=True))


def _overhead(rounds):
    print(f"\n{'Overhead':<16}{'SB3, of steps/s':>18}{'bare loop, a step':>20}")
    results = {}
    for name, command in _PROFILERS.items():
        turns = rounds * (20 if name == "paceline" else 5)
        sb3_times = _step_times(_SB3, command, turns)
        bare_times = _step_times(_BARE_LOOP, command, turns)
        lost_share = 1 - statistics.median(alone / profiled for alone, profiled in sb3_times)
        added_us = 1e6 * statistics.median(profiled - alone for alone, profiled in bare_times)
        results[name] = lost_share, added_us
        print(f"  {name:<14}{lost_share:>18.1%}{added_us:>17.2f} us", flush=True)
    lost_share, added_us = results["paceline"]
    yield verdict("  Limits 3% and 2 us", lost_share <= 0.03 and added_us <= 2)


def known_times(kind, scale_us):
    """Profile a loop that times its own phases, and return the greatest error in a phase's share.

    `kind` says how the profiler can recognise an update: by a call of an `optimiser`, by its
    `rhythm` alone, or by a function that is `named` like one. `sleeping` is like `rhythm`, but the
    phases sleep instead of computing.
    """
    import torch

    from paceline import profile

    true_s = dict.fromkeys(("env_step", "env_reset", "policy", "update", "render"), 0.0)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)

    def spend(phase, units):
        start = time.perf_counter()
        if kind == "sleeping":
            time.sleep(units * scale_us / 1e6)
        else:
            planted.work(units * scale_us)
        if kind == "optimiser" and phase == "update":
            optimizer.step()
        true_s[phase] += time.perf_counter() - start

    class SelfTimedToy(planted.Toy):
        def render(self):
            spend("render", 10)

    def update_weights():
        spend("update", 2)

    def after_step(step):
        if kind == "named":
            update_weights()
        elif step % 40 == 39:
            spend("update", 80)
        if step % 25 == 0:
            env.render()

    env = SelfTimedToy(physics=lambda: spend("env_step", 3), load=lambda: spend("env_reset", 30))
    steps = 400_000 // scale_us
    with profile() as account:
        planted.loop(env, steps, lambda _: spend("policy", 2), after_step)
    shares = {name: account.phases[name].total_s / account.working_s for name in true_s}
    errors = (abs(shares[name] - true_s[name] / sum(true_s.values())) for name in true_s)
    return {"points": 100 * max(errors), "is_exact": account.steps == steps}


def _phases():
    print("\nKnown times: the greatest error in a phase's share, limit 3 points")
    for kind, scale in (("optimiser", 50), ("rhythm", 50), ("named", 50), ("sleeping", 1000)):
        result = Program(known_times, {"kind": kind, "scale_us": scale}).run()
        text = f"  {kind:<12}{result['points']:.1f} points, steps exact: {result['is_exact']}"
        yield verdict(text, result["points"] <= 3 and result["is_exact"])


def _sbx():
    code = 'from sbx import PPO\nPPO("MlpPolicy", "CartPole-v1", n_steps=512).learn(4096)'
    with tempfile.TemporaryDirectory() as scratch:
        command = [*_PROFILERS["paceline"], "--out", "out", "train.py"]
        Path(scratch, "train.py").write_text(code)
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        profile = json.loads(Path(scratch, "out/profile.json").read_text())
    counts = profile["steps"], profile["phases"]["update"]["count"]
    ids = [each["id"] for each in profile["findings"]]
    yield verdict(f"\nSBX: steps and updates {counts}, findings {ids}", counts == (4096, 8))


def _races():
    from paceline import race

    def command(microseconds):
        return [sys.executable, "-S", "-c", f"for _ in range({20 * microseconds}): pass"]

    same = [race(command(100_000), command(100_000), progress=False) for _ in range(10)]
    wrong = sum(each.faster is not None for each in same)
    yield verdict(f"\nAgainst itself: a difference in {wrong} of 10 races, limit 1", wrong <= 1)
    slower = [race(command(100_000), command(118_000), progress=False) for _ in range(5)]
    found = sum(each.faster == "A" for each in slower)
    ratios = [each.ratio for each in slower]
    yield verdict(
        f"A planted 15%: found in {found} of 5, as {spread(ratios, '{:.2f}')}", found >= 4
    )


def read_a_log(path):
    from paceline.report import report

    start = time.perf_counter()
    count = sum(each["count"] for each in report(path).to_dict()["spans"].values())
    return {"seconds": time.perf_counter() - start, "count": count}


def _log():
    line = '2026-01-02 03:04:05,678 - sim.core - INFO - "part {}" took: {:.6f}ms\n'
    block = "".join(line.format(n % 20, n / 99) for n in range(10_000))
    results = []
    with tempfile.TemporaryDirectory(dir=ROOT) as scratch, Path(scratch, "log").open("w") as log:
        for size in (1e7, 1e9):
            while log.tell() < size:
                log.write(block)
            log.flush()
            results.append(Program(read_a_log, {"path": log.name}).run())
    small, large = results
    yield verdict(
        f"\nA 1 GB log, {large['count']:,} lines: {large['seconds']:.0f} s and "
        f"{large['peak_mb']:.0f} MB; one of 10 MB: {small['peak_mb']:.0f} MB",
        large["peak_mb"] < small["peak_mb"] + 5,
    )


def long_job(minutes, pause_s):
    """Return a profiled job's resident memory after a tenth of its time, and at its end."""
    import gymnasium
    import psutil

    from paceline import profile, span

    def policy(_):
        if pause_s:
            time.sleep(pause_s)
        return 0

    env = gymnasium.make("CartPole-v1")
    resident = []
    with profile(out="out") as account:
        for share in (0.1, 0.9):
            end = time.monotonic() + 60 * minutes * share
            while time.monotonic() < end:
                with span("episodes"):
                    planted.loop(env, 100, policy)
            resident.append(psutil.Process().memory_info().rss / 1e6)
    return {"resident": resident, "steps": account.steps}


def _long_job(minutes, pause_s):
    result = Program(long_job, {"minutes": minutes, "pause_s": pause_s}).run()
    early, late = result["resident"]
    text = f"\n{result['steps']:,} steps in {minutes} minutes: {early:.1f} MB after a tenth"
    yield verdict(f"{text}, and {late:.1f} at the end", late < early + 2)


def run(only, rounds):
    rows = {
        "overhead": _overhead(rounds),
        "phases": _phases(),
        "faults": faults.check_findings(rounds),
        "sbx": _sbx(),
        "races": _races(),
        "log": _log(),
        "memory": _long_job(2, pause_s=0),
    }
    for name, verdicts in rows.items():
        if only in name:
            yield from verdicts
    # These two run only when they are asked for by name.
    if only == "hour":
        yield from _long_job(60, pause_s=0.02)
    if only.startswith("record"):  # A finding's id may follow.
        yield from faults.record_profiles(only.removeprefix("record").strip())
