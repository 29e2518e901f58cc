"""Small environments whose right answer is known, and helpers that many tests share."""

import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline import PPO, Stream

QUICK = {"n_steps": 32, "batch_size": 32, "n_epochs": 2, "net_arch": [8], "seed": 1}


def quick(env="CartPole-v1", **settings):
    """A seeded agent that is small enough to train in a few milliseconds."""
    return PPO(env, **{**QUICK, **settings})


def train(agent, steps, **options):
    """Learn silently, and return each iteration's metrics."""
    rows = []
    agent.learn(steps, progress=False, callback=lambda _, row: rows.append(dict(row)), **options)
    return rows


def spy_on(monkeypatch, learner):
    """Return a list that gains every batch that a learner of this class is given."""
    seen = []
    update = learner.update

    def spy(self, batch, *rest):
        seen.append(batch)
        return update(self, batch, *rest)

    monkeypatch.setattr(learner, "update", spy)
    return seen


def state_of(agent):
    return agent._session.state


def bits(agent):
    """Return the weights and the normalisers as bytes, for exact comparison."""
    state = state_of(agent)
    arrays = dict(state.policy.weights)
    for name, moments in (("obs", state.policy.normalizer), ("return", state.return_moments)):
        if moments is not None:
            arrays[name] = np.concatenate([moments.mean, moments.variance, [moments.count]])
    return {name: array.tobytes() for name, array in arrays.items()}


def value(agent, observation):
    """Return the raw output of an MLP critic, in the units of the rewards that it learned from."""
    policy = state_of(agent).policy
    inputs = policy.inputs(policy.plan.observations.flatten(observation).vectors[None])
    return policy.forward("critic", inputs).item()


def rows_in(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


class Counter(gym.Env):
    """Observes [step in the episode, episode], pays 1 a step, and ends after `length` steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, terminated=True, truncated=False):
        self.length = length
        self.ending = (terminated, truncated)
        self.episode = -1
        self.total_steps = 0
        self.closed = 0
        self.actions = []
        self.seeds = []

    def observe(self):
        return np.array([self.t, self.episode], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.t = 0
        self.episode = self.episode + 1
        return self.observe(), {}

    def step(self, action):
        self.actions.append(action)
        self.t = self.t + 1
        self.total_steps = self.total_steps + 1
        return self.observe(), 1.0, *(self.ending if self.t == self.length else (False, False)), {}

    def close(self):
        self.closed += 1

    def report(self, name):
        return getattr(self, name)


class Painter(Counter):
    """Draws its step as a shade of red, above a blue band."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        picture = np.zeros((31, 33, 3), np.uint8)
        picture[:16, :, 0] = 40 * self.t
        picture[16:, :, 2] = 255
        return picture


class Streamer(Painter):
    """Streams each step to a folder that is named after its `env_index`."""

    def __init__(self, folder, env_index=0, render_mode=None):
        super().__init__(render_mode)
        self.stream = Stream(Path(folder, str(env_index)))

    def step(self, action):
        self.stream.send({"t": self.t})
        return super().step(action)

    def close(self):
        self.stream.close()


class Unhurried(Counter):
    """Its constructor waits until there is a file named `go`."""

    def __init__(self):
        wait_until(Path("go").exists)
        super().__init__()


class Unbuildable(Counter):
    def __init__(self):
        raise RuntimeError("the simulator has no licence")


class Broken(Counter):
    def step(self, action):
        print("about to fail")
        raise KeyError("the simulator is broken")


class Faulty(Counter):
    """A Counter whose step number `at` returns `fault(result)`."""

    def __init__(self, fault, at=3, **options):
        super().__init__(**options)
        self.fault = fault
        self.at = at

    def step(self, action):
        result = super().step(action)
        return self.fault(result) if self.total_steps == self.at else result


def replacing(position, replacement):
    """Return a fault for `Faulty` that replaces one item of a step's result."""
    return lambda result: (*result[:position], replacement, *result[position + 1 :])


class Slow(Counter):
    def __init__(self, step_s=0.01, reset_s=0.0, **options):
        super().__init__(**options)
        self.step_s = step_s
        self.reset_s = reset_s

    def reset(self, *, seed=None, options=None):
        time.sleep(self.reset_s)
        return super().reset(seed=seed)

    def step(self, action):
        time.sleep(self.step_s)
        return super().step(action)


class Sampled(gym.Env):
    """Observes samples of any space, and checks that each action belongs to its own."""

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(action)
        return self.observation_space.sample(), 0.0, len(self.actions) % 7 == 0, False, {}


def mixed_env():
    """Its observations hold an image, and its actions are both discrete and continuous."""
    observations = spaces.Dict(
        eye=spaces.Box(0, 255, (20, 20, 3), np.uint8), gear=spaces.Discrete(3)
    )
    return Sampled(observations, spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1)]))


class Masked(gym.Env):
    """Option i pays i, but a random two of the four are illegal. The mask is not observed."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(4)

    def info(self):
        return {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.mask = self.np_random.permutation([0, 0, 1, 1]).astype(np.int8)
        return np.ones(1, np.float32), self.info()

    def step(self, action):
        assert self.mask[action], "an illegal action arrived"
        self.t += 1
        self.mask = self.np_random.permutation(self.mask)
        if self.t >= 3:
            self.mask[:] = 0  # As in a board game, nothing is legal once it is over.
        return np.ones(1, np.float32), float(action), self.t == 3, False, self.info()


class MaskedByMethod(Masked):
    def info(self):
        return {}

    def action_masks(self):
        return [bool(flag) for flag in self.mask]


class OldCounter:
    """A Counter with old Gym's interface. It does not inherit from anything."""

    observation_space = Counter.observation_space
    action_space = Counter.action_space

    def __init__(self, **options):
        self.inner = Counter(**options)
        self.seeded = None

    def seed(self, seed):
        self.seeded = seed

    def reset(self):
        return self.inner.reset()[0]

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.inner.step(action)
        info = {"TimeLimit.truncated": not terminated} if truncated else {}
        return observation, reward, terminated or truncated, info


def half_way(remaining):
    """A schedule that falls from 0.001 to half of that."""
    return 1e-3 * (1 + remaining) / 2


def raise_unpicklable(_):
    class UnpicklableError(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    raise UnpicklableError("a", "b")


def is_running(pid):
    """Whether a process is alive. One that has exited but was not waited for is not."""
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
