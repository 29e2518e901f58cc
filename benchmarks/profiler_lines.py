"""Compare the profiler's costliest lines with line_profiler's, on an idle and on a busy machine.

line_profiler's time for a line includes that of the functions which it calls. So the comparison
covers the lines of the step that call none of the environment's other functions, and each share is
one of all those lines' time. Its own time for each line is measured on empty ones, and subtracted.
"""

import contextlib
import gc
import itertools
import subprocess
import sys
from collections import Counter
from types import FunctionType

from benchmarks.harness import ROOT, Program, verdict
from tests.planted import CORES

_SECONDS = 5
_TURNS = 2
_LIMIT_POINTS = 10
_TIE_POINTS = 2
"""Lines whose true shares are this close are equally costly, within the noise of either tool."""
_STYLES = f"{ROOT}/tests/slow_envs.py"
# Each environment, with a part of the paths of its own files.
_ENVS = {
    "gym_anytrading:stocks-v0": "gym_anytrading",
    "highway_env:highway-fast-v0": "highway_env",
    "minigrid:MiniGrid-DoorKey-8x8-v0": "minigrid",
    "mpe2.simple_spread_v4:raw_env": "mpe2",
    "Pendulum-v1": "gymnasium/envs",
    "Acrobot-v1": "gymnasium/envs",
    "BipedalWalker-v3": "gymnasium/envs",
    "Ant-v5": "gymnasium/envs",
    **{f"{_STYLES}:{name}": _STYLES for name in ("Market", "Surrogate", "Spring", "Heat")},
}


@contextlib.contextmanager
def other_programs(count):
    """Keep cores busy. With -I, a profile does not take these processes for its own."""
    command = [sys.executable, "-I", "-c", "while True: pass"]
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def true_lines(env, own_files):
    """Return line_profiler's seconds for each line, by `file:line`."""
    from line_profiler import LineProfiler

    from paceline.envs.make import EnvSource
    from paceline.envs.random_play import random_player

    player = random_player(EnvSource(env))
    player.play(0)
    codes, calling_lines = _own_calls(player, own_files)
    profiler = LineProfiler()
    for function in gc.get_objects():
        if type(function) is FunctionType and function.__code__ in codes:
            profiler.add_function(function)
    profiler.add_function(_empty_lines)
    with profiler:
        for _ in range(_TURNS):
            player.play(_SECONDS / _TURNS)
            _empty_lines()
    seconds = Counter()
    stats = profiler.get_stats()
    timings = [(key[0], *row) for key, rows in stats.timings.items() for row in rows]
    overhead_ticks = min(ticks / hits for file, _, hits, ticks in timings if file == __file__)
    for file, line, hits, ticks in timings:
        if file != __file__ and (file, line) not in calling_lines:
            seconds[f"{file}:{line}"] += max(0, ticks - hits * overhead_ticks) * stats.unit
    return {"seconds": seconds}


def _empty_lines():
    for _ in itertools.repeat(None, 10_000):
        pass


def _own_calls(player, own_files):
    """Find the environment's functions that run, and its lines that lead to one of them."""
    codes, calling_lines = set(), set()

    def on_event(frame, event, _):
        if event != "call" or own_files not in frame.f_code.co_filename:
            return
        if frame.f_code.co_name.endswith("comp>"):  # It is a part of the line that holds it.
            return
        codes.add(frame.f_code)
        while frame := frame.f_back:
            calling_lines.add((frame.f_code.co_filename, frame.f_lineno))

    sys.setprofile(on_event)
    player.play(_SECONDS / 4)
    sys.setprofile(None)
    return codes, calling_lines


def our_lines(env):
    from paceline.envs.make import EnvSource
    from paceline.profiler.env_alone import profile_env
    from paceline.report import report

    phases = report(profile_env(EnvSource(env), "out", _SECONDS).home).to_dict()["phases"]
    seconds = Counter()
    for phase in ("env_step", "env_reset"):
        for line in phases[phase].get("user_lines", []):
            seconds[f"{line['file']}:{line['line']}"] += line["total_s"]
    return {"seconds": seconds}


def _shares(seconds, lines):
    total_s = sum(seconds.get(line, 0) for line in lines)
    return Counter({line: 100 * seconds.get(line, 0) / total_s for line in lines})


def _greatest_error(truth, estimate):
    top = [line for shares in (truth, estimate) for line, _ in shares.most_common(3)]
    return max(abs(estimate[line] - truth[line]) for line in top)


def run(only, _rounds):
    print(f"\n{'Lines':<38}machine  costliest line: true share, ours   top three's greatest error")
    for env, own_files in _ENVS.items():
        if only not in env:
            continue
        name = env.rpartition("/")[2]
        reference = Program(true_lines, {"env": env, "own_files": own_files})
        first_s, second_s = (Counter(reference.run()["seconds"]) for _ in range(2))
        true_s = first_s + second_s
        noise = _greatest_error(_shares(first_s, true_s), _shares(second_s, true_s))
        print(f"  {name:<36}{'two runs of line_profiler':<30}{noise:>21.1f}")
        truth = _shares(true_s, true_s)
        [(true_first, true_share)] = truth.most_common(1)
        for machine, count in (("idle", 0), ("busy", CORES)):
            with other_programs(count):
                ours = _shares(Program(our_lines, {"env": env}).run()["seconds"], true_s)
            [(our_first, _)] = ours.most_common(1)
            error = _greatest_error(truth, ours)
            is_first = truth[our_first] >= true_share - _TIE_POINTS
            agreement = "same" if our_first == true_first else "tied" if is_first else "other"
            figures = f"{agreement:<6}{true_share:>6.1f}%{ours[true_first]:>6.1f}%{error:>22.1f}"
            text = f"  {'':<36}{machine:<9}{figures}"
            yield verdict(text, is_first and error <= _LIMIT_POINTS)
