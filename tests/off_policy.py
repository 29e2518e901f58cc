"""Small off-policy agents, and the only code in the tests that knows their learner's insides."""

from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from toys import state_of

from paceline import DQN, SAC, TD3

OFF_POLICY = [SAC, TD3, DQN]
SMALL = {"recipe": "sb3", "net_arch": [8], "batch_size": 16, "buffer_size": 10_000, "seed": 1}
NEVER = 10**9
"""A `learning_starts` with which an agent only fills its buffer, with random actions."""


def small(algorithm, env, **settings):
    """A seeded agent with SB3's defaults, but small enough to train in a few milliseconds."""
    return algorithm(env, **{**SMALL, **settings})


def actions_for(algorithm, size=2):
    """An action space that the algorithm takes."""
    return spaces.Box(-1, 1, (size,)) if algorithm in (SAC, TD3) else spaces.Discrete(size)


def shorten_intervals(monkeypatch, steps):
    monkeypatch.setattr("paceline.training.off_policy.trainer.STEPS_PER_INTERVAL", steps)


def set_weights(agent, changes):
    """Replace some of the first weights of an agent that has not learned yet."""
    state = state_of(agent)
    weights = dict(state.policy.weights)
    for name, value in dict(changes).items():
        weights[name] = np.full(weights[name].shape, value, np.float32)
    agent._session.state = replace(state, policy=replace(state.policy, weights=weights))


class Step(NamedTuple):
    observation: np.ndarray
    action: np.ndarray
    reward: float
    next_observation: np.ndarray
    terminated: bool
    truncated: bool
    next_mask: np.ndarray | None
    env: gym.Env


class Diary(gym.Env):
    """Gives random observations, rewards, endings and perhaps masks, and notes every step.

    Several can share one list of `steps`, which then has the order of a replay buffer.
    """

    def __init__(self, action_space, n_inputs=3, is_masked=False, steps=None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (n_inputs,), np.float32)
        self.action_space = action_space
        self.is_masked = is_masked
        self.steps = [] if steps is None else steps

    def observe(self):
        self.observation = self.np_random.standard_normal(self.observation_space.shape, np.float32)
        if not self.is_masked:
            return {}
        mask = self.np_random.random(self.action_space.n) < 0.4
        mask[self.np_random.integers(len(mask))] = True
        return {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        info = self.observe()
        return self.observation, info

    def step(self, action):
        before, info = self.observation, self.observe()
        reward = float(self.np_random.normal(0.5, 1.5))
        terminated, truncated = (self.np_random.random(2) < 0.12).tolist()
        result = (self.observation, terminated, truncated, info.get("action_mask"))
        self.steps.append(Step(before, np.copy(action), reward, *result, self))
        return self.observation, reward, terminated, truncated, info


def learner_of(agent):
    return agent._session._trainer._learner


class Draws(NamedTuple):
    """What was random in one update. The noise is [samples, dimensions], if there was any."""

    rows: np.ndarray
    noise: np.ndarray | None
    next_noise: np.ndarray | None


def update_once(agent):
    """Do one update from the agent's buffer. Return its losses and what it drew."""
    from paceline.algorithms.sac import update as sac
    from paceline.algorithms.td3 import update as td3

    learner, batch_size = learner_of(agent), agent.settings["batch_size"]
    learner.update(1, lambda: None)

    def noise_in(slot):
        return np.hstack(list(learner._work[slot])).T[:batch_size].copy()

    noise = noise_in(sac.NOISE) if isinstance(agent, SAC) else None
    next_slot = {SAC: sac.NEXT_NOISE, TD3: td3.NEXT_NOISE}.get(type(agent))
    next_noise = None if next_slot is None else noise_in(next_slot)
    rows = learner._replay.chosen[0, :batch_size].copy()
    return learner.take_metrics(), Draws(rows, noise, next_noise)


def learned_arrays(agent):
    """The learner's weights, targets and Adam's moments now, under a checkpoint's names."""
    learner = learner_of(agent)
    return learner.weights() | learner.trainer_state().arrays


class Samples(NamedTuple):
    """Transitions, with a row for each. In the buffer, a discount is 1, or 0 at a termination."""

    observations: np.ndarray
    next_observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_masks: np.ndarray


def _samples(records, layout, masks):
    observations, next_observations, actions = np.split(records, layout[:3], axis=1)[:3]
    rewards, discounts = records[:, layout.reward], records[:, layout.bootstraps]
    return Samples(observations, next_observations, actions, rewards, discounts, masks != 0)


def replay_buffer_of(agent):
    return agent._session._replay


def stored(agent):
    """What the replay buffer holds, oldest first."""
    buffer = replay_buffer_of(agent)
    records = buffer.records[np.arange(buffer.first, buffer.end) % buffer.capacity]
    n_options = state_of(agent).policy.plan.actions.n_logits
    masks = records[:, buffer.layout.next_mask :].copy().view(np.uint8)[:, :n_options]
    return _samples(records, buffer.layout, masks)


def sample(agent):
    """Do one update. Return the number of each sample's first transition, and the minibatch."""
    buffer = replay_buffer_of(agent)
    rows = update_once(agent)[1].rows
    numbers = buffer.first + (rows - buffer.first) % buffer.capacity
    records = np.hstack(list(learner_of(agent)._replay.minibatch)).T[: len(rows)]
    return numbers, _samples(records, buffer.layout, records[:, buffer.layout.next_mask :])
