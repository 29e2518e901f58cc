"""What SAC, TD3 and DQN cost beside their steps: compiling, checkpoints and the buffer's memory."""

import importlib
import statistics
import tempfile
from time import perf_counter

from benchmarks.harness import Program, median, spread, verdict

_ENVS = {"SAC": "Pendulum-v1", "TD3": "Pendulum-v1", "DQN": "CartPole-v1"}
_BUFFER_SIZE = 400_000
# A transition of HalfCheetah has four bytes for each number: two observations, the action, the
# reward, whether it bootstraps, and the links to its episode's previous and next transitions.
_TRANSITION_MB = 4 * (2 * 17 + 6 + 1 + 1 + 2) / 1e6


def first_updates(algorithm):
    agent_class = getattr(importlib.import_module("paceline"), algorithm)
    start = perf_counter()
    agent_class(_ENVS[algorithm], seed=0, learning_starts=500).learn(1000, progress=False)
    return {"seconds": perf_counter() - start}


def _compiling():
    print("\nSeconds for the first 1,000 steps, with the compiler's cache empty and then warm")
    for algorithm in _ENVS:
        with tempfile.TemporaryDirectory() as cache:
            variables = {"NUMBA_CACHE_DIR": cache}
            program = Program(first_updates, {"algorithm": algorithm}, "", variables)
            cold, warm = program.run(), program.run()
        yield verdict(
            f"  {algorithm}: {cold['seconds']:.1f} and {warm['seconds']:.1f} s, limit 30; "
            f"peak memory {cold['peak_mb']:.0f} and {warm['peak_mb']:.0f} MB",
            cold["seconds"] <= 30,
        )


def million_transitions(seed, save_replay_buffer):
    """`percent` is the share of the run outside set-up, the environment, the policy and updates."""
    from paceline import DQN
    from paceline.timing.account import PHASES

    start = perf_counter()
    agent = DQN("CartPole-v1", recipe="sb3", seed=seed, save_replay_buffer=save_replay_buffer)
    lane = agent.learn(1_000_000, out="run", progress=False).profile.lanes[0]
    seconds = perf_counter() - start
    training = lane.seconds(*(phase for phase in PHASES if phase != "other"))
    return {"seconds": seconds, "percent": 100 * (1 - training / seconds)}


def _checkpoints(rounds):
    """Whole runs differ by more than 2% from noise alone, so this compares their shares."""
    Program(first_updates, {"algorithm": "DQN"}).run()  # It fills the compiler's cache.
    results = {True: [], False: []}
    for seed in range(rounds):
        for saves in (False, True) if seed % 2 else (True, False):
            arguments = {"seed": seed, "save_replay_buffer": saves}
            results[saves].append(Program(million_transitions, arguments).run())
    print("\nDQN on CartPole, a million transitions, with a run folder")
    for saves, runs in results.items():
        print(
            f"  save_replay_buffer={saves}: {median(runs, 'seconds'):.1f} s, of which "
            f"{median(runs, 'percent'):.2f}% on checkpoints, logs and bookkeeping"
        )
    pairs = zip(results[True], results[False], strict=True)
    shares = [saving["percent"] - plain["percent"] for saving, plain in pairs]
    text = f"  Saving the buffer: {spread(shares, '{:.2f}%')} of the run, limit 2%"
    yield verdict(text, statistics.median(shares) < 2)


def memory_while_filling():
    """The updates are few, since only the buffer matters here."""
    import psutil

    from paceline import SAC

    settings = {"buffer_size": _BUFFER_SIZE, "train_freq": 100, "gradient_steps": 1}
    agent, samples = SAC("HalfCheetah-v5", seed=0, **settings), []
    for steps in (20_000, 180_000, 200_000, 200_000):
        total = agent.learn(steps, out="run", progress=False).steps
        samples.append((total, psutil.Process().memory_info().rss / 1e6))
    return {"samples": samples}


def _memory():
    Program(first_updates, {"algorithm": "SAC"}).run()  # It fills the compiler's cache.
    result = Program(memory_while_filling, {}).run()
    (first_steps, first_mb), *later = result["samples"]
    print(f"\nSAC on HalfCheetah, a buffer of {_BUFFER_SIZE:,}: peak {result['peak_mb']:.0f} MB")
    print(f"  At {first_steps:,} steps: {first_mb:.0f} MB resident")
    for steps, resident_mb in later:
        growth = resident_mb - first_mb
        arrays = (min(steps, _BUFFER_SIZE) - first_steps) * _TRANSITION_MB
        text = f"  At {steps:,} steps: {growth:.1f} MB more, for {arrays:.1f} MB more of arrays"
        yield verdict(text, growth <= 1.1 * arrays)


def run(only, rounds):
    if only in "compiling":
        yield from _compiling()
    if only in "checkpoints":
        yield from _checkpoints(rounds)
    if only in "memory":
        yield from _memory()
