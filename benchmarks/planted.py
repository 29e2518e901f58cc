"""Small RL programs, each with one fault that can be planted or left out. The tests run them too.

Each does a fixed amount of work, so a fault's true cost is the difference in wall time.
"""

import collections
import contextlib
import functools
import gc
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def work(microseconds):
    """About that long on a recent core."""
    for _ in range(50 * microseconds):
        pass


class Toy(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (4,)), gym.spaces.Discrete(2)

    def __init__(self, physics=None, load=None, length=50, render_mode=None):
        self.physics, self.load, self.length = physics, load, length
        self.render_mode, self.age = render_mode, 0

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
    observation, _ = env.reset(seed=0)
    for step in range(steps):
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        if after_step:
            after_step(step)
        if terminated or truncated:
            observation, _ = env.reset()


def vector_loop(makers, steps, in_workers=True):
    forked = functools.partial(gym.vector.AsyncVectorEnv, context="fork")
    kind = forked if in_workers else gym.vector.SyncVectorEnv
    with contextlib.closing(kind(makers)) as envs:
        envs.reset(seed=0)
        for _ in range(steps):
            envs.step(np.zeros(len(makers), int))


def torch_loop(steps, width=64, batch=1, dtype=None, threads=1, checks=False):
    import torch
    from torch import nn

    layers = nn.Linear(4, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
    network, before = nn.Sequential(*layers).to(dtype), torch.get_num_threads()

    @torch.no_grad()
    def policy(observation):
        logits = network(torch.as_tensor(observation, dtype=dtype).expand(batch, 4))[0]
        if checks is None:
            return int(logits.argmax())
        distribution = torch.distributions.Categorical(logits=logits, validate_args=checks)
        distribution.log_prob(action := distribution.sample())
        return int(action)

    torch.set_num_threads(threads)
    try:
        loop(Toy(), steps, policy)
    finally:
        torch.set_num_threads(before)


def framework_overhead(planted, size):
    """Without it, the same network runs in NumPy."""
    if planted:
        return torch_loop(4000 * size)
    first, second, last = (np.ones(shape, np.float32) for shape in ((4, 64), (64, 64), (64, 2)))
    policy = lambda x: int((np.tanh(np.tanh(x @ first) @ second) @ last).argmax())  # noqa: E731
    return loop(Toy(), 4000 * size, policy)


def slow_env(planted, size):
    def solve_contacts():
        work(1000)

    loop(Toy(solve_contacts if planted else None), 1000 * size)


def thread_oversubscription(planted, size):
    torch_loop(300 * size, width=256, batch=128, threads=8 * CORES if planted else 1, checks=None)


def cpu_contention(planted, size):
    spin = f"import os\nprint(flush=True)\nwhile os.getppid() == {os.getpid()}: pass"
    with contextlib.ExitStack() as stack:
        for _ in range(2 * CORES * planted):  # With -I they are strangers to the profiler.
            other = subprocess.Popen([sys.executable, "-I", "-c", spin], stdout=subprocess.PIPE)
            stack.enter_context(other).stdout.readline()
            stack.callback(other.kill)
        loop(Toy(), 2500 * size)


def background_thread(planted, size):
    """As SMARTS's Envision did: sending is quick, and the thread does the work."""
    from paceline import span

    frames = queue.SimpleQueue()

    def serialise_frames():
        while frames.get():
            work(2500 * planted)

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
    def make(index):
        rng = np.random.default_rng(index)
        uneven = lambda: time.sleep(0.011 if rng.random() < 0.1 else 0.001)  # noqa: E731
        return Toy(uneven if planted else lambda: time.sleep(0.002), length=10**9)

    vector_loop([functools.partial(make, index) for index in range(4)], 250 * size)


def worker_overhead(planted, size):
    vector_loop([functools.partial(Toy, lambda: None, length=10**9)] * 4, 3000 * size, planted)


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
    torch_loop(300 * size, width=512, batch=128, dtype=dtype, checks=None)


def distribution_checks(planted, size):
    torch_loop(3000 * size, width=8, checks=planted)


def gc_pauses(planted, size):
    heap = [[number] for number in range(300_000)]

    def tidy(step):
        if planted and step % 400 == 0:
            gc.collect()

    loop(Toy(), 2500 * size, after_step=tidy)
    return len(heap)


def slowing_down(planted, size):
    history = collections.deque(maxlen=None if planted else 1)

    def scan_history():
        history.append(0)
        work(40 + len(history) // (7 * size))

    loop(Toy(scan_history), 4000 * size)


def memory_growth(planted, size):
    """Without it, a replay buffer fills at the same rate."""
    steps, kept = 20_000 * size, []
    buffer = np.empty((0 if planted else steps, 5000 // size), np.uint8)

    def remember(step):
        if planted:
            kept.append(b"x" * buffer.shape[1])
        else:
            buffer[step] = 1

    loop(Toy(), steps, after_step=remember)


FAULTS = {
    program.__name__.replace("_", "-"): program
    for program in (
        *(framework_overhead, slow_env, thread_oversubscription, cpu_contention),
        *(background_thread, slow_reset, stragglers, worker_overhead, wrapper_overhead),
        *(render_in_loop, logging, float64, distribution_checks, gc_pauses, slowing_down),
        memory_growth,
    )
}
