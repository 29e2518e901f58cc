"""Small multi-agent games whose right answer is known, and helpers for training on them."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from toys import state_of

NUMBERS = spaces.Box(-np.inf, np.inf, (2,), np.float32)


def team_bits(team):
    """Return every policy's weights and normalisers as bytes, for exact comparison."""
    result = {}
    for name, state in state_of(team).states.items():
        arrays = dict(state.policy.weights)
        for key, moments in (("obs", state.policy.normalizer), ("return", state.return_moments)):
            if moments is not None:
                arrays[key] = np.concatenate([moments.mean, moments.variance, [moments.count]])
        result[name] = {key: array.tobytes() for key, array in arrays.items()}
    return result


def number_of(agent):
    return int(agent.rpartition("_")[2])


class Scripted(ParallelEnv):
    """Follows a script, with a dict for the reset and then one for each step.

    It gives each agent's reward and what becomes of it: `act`, `sit` out, `end` or meet the time
    `limit`. An agent observes [its number, the step].
    """

    metadata: ClassVar = {"name": "scripted"}

    def __init__(self, script, lists_agents=True):
        self.script = script
        self.actions = []
        if lists_agents:
            self.possible_agents = sorted({agent for step in script for agent in step})

    def observation_space(self, agent):
        return NUMBERS

    def action_space(self, agent):
        return spaces.Discrete(2)

    def _results(self):
        step = self.script[self.t]
        self.agents = [agent for agent, (_, fate) in step.items() if fate == "act"]
        seen = [agent for agent, (_, fate) in step.items() if fate != "sit"]
        return (
            {agent: np.array([number_of(agent), self.t], np.float32) for agent in seen},
            {agent: reward for agent, (reward, _) in step.items()},
            {agent: step[agent][1] == "end" for agent in seen},
            {agent: step[agent][1] == "limit" for agent in seen},
            {agent: {"step": self.t} for agent in seen},
        )

    def reset(self, seed=None, options=None):
        self.t = 0
        observations, *_, infos = self._results()
        return observations, infos

    def step(self, actions):
        assert list(actions) == self.agents
        self.actions.append(actions)
        self.t += 1
        return self._results()


class Turns(AECEnv):
    """Two players take `length` turns in all. Turn t pays t to its player and 10 t to the other.

    A player observes [its number, the turn].
    """

    metadata: ClassVar = {"name": "turns"}
    possible_agents: ClassVar = ["player_0", "player_1"]

    def __init__(self, length=5, is_time_limit=False):
        self.length = length
        self.is_time_limit = is_time_limit

    def observation_space(self, agent):
        return NUMBERS

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.array([number_of(agent), self.t], np.float32)

    def reset(self, seed=None, options=None):
        self.t = 0
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        player = self.agent_selection
        if self.terminations[player] or self.truncations[player]:
            self._was_dead_step(action)
            return
        self.t += 1
        self._cumulative_rewards[player] = 0
        self.rewards = {agent: self.t if agent == player else 10 * self.t for agent in self.agents}
        self._accumulate_rewards()
        if self.t == self.length:
            flags = self.truncations if self.is_time_limit else self.terminations
            flags.update(dict.fromkeys(self.agents, True))
        self.agent_selection = self.possible_agents[self.t % 2]


class Signals(ParallelEnv):
    """The speaker sees one of three goals. Both are paid if the listener, who hears it, picks that.

    An episode has two steps: the word, and then the pick. The state is the goal.
    """

    metadata: ClassVar = {"name": "signals", "render_modes": ["rgb_array"], "render_fps": 30}
    possible_agents: ClassVar = ["speaker_0", "listener_0"]

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return spaces.Discrete(3) if agent == "speaker_0" else spaces.Discrete(5)

    def action_space(self, agent):
        return spaces.Discrete(4) if agent == "speaker_0" else spaces.Discrete(3)

    def state(self):
        return np.eye(3)[self.goal]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.goal = int(self.rng.integers(3))
        self.word = 4
        return self._observations(), {agent: {} for agent in self.agents}

    def _observations(self):
        return {"speaker_0": self.goal, "listener_0": self.word}

    def step(self, actions):
        is_over = self.word != 4
        is_right = is_over and actions["listener_0"] == self.goal
        self.word = int(actions["speaker_0"])
        agents = self.agents
        if is_over:
            self.agents = []
        values = (float(is_right), is_over, False, {"is_success": bool(is_right)})
        return self._observations(), *(dict.fromkeys(agents, value) for value in values)

    def render(self):
        return np.full((32, 32, 3), 100 * self.goal, np.uint8)


class Crowd(ParallelEnv):
    """Agents join, sit out and leave at random. Now and then one of a new kind joins.

    All depends on the seed and the actions. The kind `k3` has three options, and so on.
    """

    metadata: ClassVar = {"name": "crowd"}

    def observation_space(self, agent):
        return NUMBERS

    def action_space(self, agent):
        return spaces.Discrete(int(agent[1]))

    def state(self):
        return np.array([len(self.present), self.t], np.float32)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.t = 0
        self.present = ["k2_0", "k2_1"]
        self.agents = list(self.present)
        return self._observe(self.agents), {}

    def _observe(self, agents):
        return {agent: self.rng.normal(size=2).astype(np.float32) for agent in agents}

    def step(self, actions):
        assert all(self.action_space(agent).contains(each) for agent, each in actions.items())
        self.t += 1
        rewards = {agent: float(actions.get(agent, 0.5)) for agent in self.present}
        ended = {agent: self.rng.random() < 0.1 for agent in self.present}
        out_of_time = dict.fromkeys(self.present, self.t == 12)
        observations = self._observe(self.present)
        self.present = [agent for agent in self.present if not (ended[agent] or self.t == 12)]
        if self.present and self.rng.random() < 0.3:
            self.present.append(f"k{self.rng.integers(2, 6)}_{self.t + 1}")
            observations |= self._observe(self.present[-1:])
        self.agents = self.present[:1] + [a for a in self.present[1:] if self.rng.random() < 0.7]
        return observations, rewards, ended, out_of_time, {}


class Alone(ParallelEnv):
    """A Gymnasium environment as a parallel game of one agent."""

    metadata: ClassVar = {"name": "alone"}
    possible_agents: ClassVar = ["only_0"]

    def __init__(self, env):
        self.inner = gym.make(env) if isinstance(env, str) else env()

    def observation_space(self, agent):
        return self.inner.observation_space

    def action_space(self, agent):
        return self.inner.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["only_0"]
        return tuple({"only_0": each} for each in self.inner.reset(seed=seed))

    def step(self, actions):
        result = self.inner.step(actions["only_0"])
        if result[2] or result[3]:
            self.agents = []
        return tuple({"only_0": each} for each in result)
