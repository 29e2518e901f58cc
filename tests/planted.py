"""Small RL programs, one for each finding, whose fault can be planted or left out.

Each program does a fixed amount of work, so a fault's true cost is the difference in wall time
between its two variants. At `size=1` a program runs for a second or two.
"""

import collections
import contextlib
import functools
import gc
import os
import queue
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def work(microseconds):
    """Compute for about this long on a recent core."""
    for _ in range(50 * microseconds):
        pass


class Toy(gym.Env):
    """An environment that calls `physics` in each step, and `load` in each reset."""

    observation_space = gym.spaces.Box(-1, 1, (4,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, physics=None, load=None, length=50, render_mode=None):
        self.physics = physics
        self.load = load
        self.length = length
        self.render_mode = render_mode
        self.age = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        if self.load:
            self.load()
        return np.zeros(4, np.float32), {}

    def step(self, action):
        self.age += 1
        (self.physics or quick_physics)()
        if self.render_mode == "human":
            self.render()
        return np.zeros(4, np.float32), 1.0, self.age >= self.length, False, {}

    def render(self):
        work(400)


def quick_physics():
    work(40)


def think(_observation=None):
    work(200)
    return 0


def loop(env, steps, policy=think, after_step=None):
    """Run a policy in an environment. `after_step` is called with the number of each step."""
    observation, _ = env.reset(seed=0)
    for step in range(round(steps)):
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        if after_step:
            after_step(step)
        if terminated or truncated:
            observation, _ = env.reset()


def vector_loop(env_factories, steps, in_workers=True):
    if in_workers:
        envs = gym.vector.AsyncVectorEnv(env_factories, context="fork")
    else:
        envs = gym.vector.SyncVectorEnv(env_factories)
    with contextlib.closing(envs):
        envs.reset(seed=0)
        for _ in range(round(steps)):
            envs.step(np.zeros(len(env_factories), int))


def torch_loop(steps, width=64, batch=1, dtype=None, threads=1, greedy=False, validate_args=False):
    """Run an MLP as the policy. Unless `greedy`, it samples from a `torch.distributions` class."""
    import torch
    from torch import nn

    layers = nn.Linear(4, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
    network = nn.Sequential(*layers).to(dtype)

    @torch.no_grad()
    def policy(observation):
        logits = network(torch.as_tensor(observation, dtype=dtype).expand(batch, 4))[0]
        if greedy:
            return int(logits.argmax())
        distribution = torch.distributions.Categorical(logits=logits, validate_args=validate_args)
        action = distribution.sample()
        distribution.log_prob(action)
        return int(action)

    threads_before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        loop(Toy(), steps, policy)
    finally:
        torch.set_num_threads(threads_before)


def framework_overhead(planted, size):
    """Without the fault, a network of the same shape runs in NumPy."""
    first, second, last = (np.ones(shape, np.float32) for shape in ((4, 64), (64, 64), (64, 2)))

    def numpy_policy(observation):
        return int((np.tanh(np.tanh(observation @ first) @ second) @ last).argmax())

    if planted:
        torch_loop(4000 * size)
    else:
        loop(Toy(), 4000 * size, numpy_policy)


def slow_env(planted, size):
    def solve_contacts():
        work(1000)

    loop(Toy(solve_contacts if planted else None), 1000 * size)


def thread_oversubscription(planted, size):
    torch_loop(300 * size, width=256, batch=128, threads=8 * CORES if planted else 1, greedy=True)


def cpu_contention(planted, size):
    busy_loop = f"import os\nprint(flush=True)\nwhile os.getppid() == {os.getpid()}: pass"
    # -I keeps the profiler from following these processes, so they count as other programs.
    command = [sys.executable, "-I", "-c", busy_loop]
    with contextlib.ExitStack() as stack:
        for _ in range(2 * CORES if planted else 0):
            other = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(other.kill)
            other.stdout.readline()
        loop(Toy(), 2500 * size)


def background_thread(planted, size):
    """As in SMARTS's Envision, handing over a frame is quick, and a thread does the real work."""
    from paceline import span

    frames = queue.SimpleQueue()

    def serialise_frames():
        while frames.get():
            work(2500 if planted else 0)

    def emit(step):
        with span("emit"):
            if step % 10 == 0:
                frames.put(True)

    sender = threading.Thread(target=serialise_frames, name="sender")
    sender.start()
    try:
        loop(Toy(), 2500 * size, after_step=emit)
    finally:
        frames.put(False)
        sender.join()


def slow_reset(planted, size):
    def load_map():
        work(10_000)

    loop(Toy(load=load_map if planted else None), 2000 * size)


def stragglers(planted, size):
    """A step takes 2 ms on average, with or without the fault."""

    def make_env(index):
        rng = np.random.default_rng(index)

        def uneven_step():
            time.sleep(0.011 if rng.random() < 0.1 else 0.001)

        def even_step():
            time.sleep(0.002)

        return Toy(uneven_step if planted else even_step, length=10**9)

    vector_loop([functools.partial(make_env, index) for index in range(4)], 250 * size)


def worker_overhead(planted, size):
    make_env = functools.partial(Toy, physics=lambda: None, length=10**9)
    vector_loop([make_env] * 4, 3000 * size, in_workers=planted)


class Smoothing(gym.ObservationWrapper):
    def observation(self, observation):
        work(250)
        return observation


def wrapper_overhead(planted, size):
    env = gym.wrappers.RecordEpisodeStatistics(Smoothing(Toy()) if planted else Toy())
    loop(env, 2000 * size)


def render_in_loop(planted, size):
    loop(Toy(render_mode="human" if planted else None), 2000 * size)


def logging(planted, size):
    def log(step):
        if planted or step % 1000 == 0:
            Path("last_steps.txt").write_text(str(list(range(step, step + 2000))))

    loop(Toy(), 2000 * size, after_step=log)


def float64(planted, size):
    import torch

    dtype = torch.float64 if planted else torch.float32
    torch_loop(300 * size, width=512, batch=128, dtype=dtype, greedy=True)


def distribution_checks(planted, size):
    torch_loop(3000 * size, width=8, validate_args=planted)


def gc_pauses(planted, size):
    large_heap = [[number] for number in range(300_000)]

    def collect_garbage(step):
        if planted and step % 400 == 0:
            gc.collect()

    loop(Toy(), 2500 * size, after_step=collect_garbage)
    large_heap.clear()


def slowing_down(planted, size):
    history = collections.deque(maxlen=None if planted else 1)

    def scan_history():
        history.append(0)
        work(40 + int(len(history) / (7 * size)))

    loop(Toy(scan_history), 4000 * size)


def memory_growth(planted, size):
    """Without the fault, a preallocated replay buffer fills at the same rate."""
    steps = round(20_000 * size)
    bytes_per_step = 100_000_000 // steps
    leaked = []
    buffer = np.empty((0 if planted else steps, bytes_per_step), np.uint8)

    def remember(step):
        if planted:
            leaked.append(b"x" * bytes_per_step)
        else:
            buffer[step] = 1

    loop(Toy(), steps, after_step=remember)


def pandas_in_step(planted, size):
    import pandas as pd

    class Prices:
        table = pd.DataFrame({"open": np.arange(100.0), "close": np.arange(100.0)})
        closes = table["close"].to_numpy()

        def look_up(self):
            for row in range(10):
                self.price = self.table.iloc[row]["close"] if planted else self.closes[row]

    loop(Toy(Prices().look_up), 2000 * size)


def numpy_on_scalars(planted, size):
    def limit_with_numpy(speed=0.5):
        for _ in range(50):
            speed = np.clip(speed + 0.1, -1.0, 1.0)

    def limit_with_python(speed=0.5):
        for _ in range(50):
            speed = min(max(speed + 0.1, -1.0), 1.0)

    loop(Toy(limit_with_numpy if planted else limit_with_python), 2000 * size)


def allocation_churn(planted, size):
    """glibc gives an array of over 32 MB back to the kernel at once, whatever ran before."""
    grid = np.ones(5_000_000)
    buffer = np.ones_like(grid)

    def diffuse():
        return grid * 0.5 if planted else np.multiply(grid, 0.5, out=buffer)

    loop(Toy(diffuse), 150 * size)


# Each program, with a pattern for what its finding must say was measured, and where.
_EXPECTED_EVIDENCE = {
    framework_overhead: "Networks of 4,610 parameters.*The environment alone would allow",
    slow_env: "computes.*solve_contacts",
    thread_oversubscription: "PyTorch or BLAS threads in 1 process",
    cpu_contention: "Other programs used",
    background_thread: "thread sender.*serialise_frames",
    slow_reset: "load_map",
    stragglers: "4 workers wait for the slowest, a different one each time.*uneven_step",
    worker_overhead: "through a worker",
    wrapper_overhead: "The wrapper Smoothing",
    render_in_loop: 'render_mode="human"',
    logging: r"log \(planted.py:\d+\)",
    float64: "266,242 of the networks' 266,242 parameters are float64",
    distribution_checks: "validates its arguments.*policy",
    gc_pauses: r"ran \d+ times in main",
    slowing_down: "env_step.*scan_history",
    memory_growth: "The memory of main rose",
    pandas_in_step: "One line spends .* in pandas.*look_up",
    numpy_on_scalars: "single numbers.*limit_with_numpy",
    allocation_churn: "page faults a step.*diffuse",
}
FAULTS = {program.__name__.replace("_", "-"): program for program in _EXPECTED_EVIDENCE}
"""The programs, by the id of the finding that each should give."""


def names_the_fault(finding):
    """Whether a finding's evidence points at the fault that its program plants."""
    pattern = _EXPECTED_EVIDENCE[FAULTS[finding.id]]
    return re.search(pattern, f"{finding.measured} {finding.where}") is not None


def recorded_profile(fault, planted):
    """The path of a program's profile. `python -m benchmarks profiling --only record` writes it."""
    variant = "planted" if planted else "fixed"
    return Path(__file__).parent / "findings/profiles" / variant / f"{fault}.json"
