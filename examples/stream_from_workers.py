"""Stream from inside environments while they train in workers.

python examples/stream_from_workers.py [STEPS]
paceline watch runs
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

from paceline import PPO, Stream

ARENA = {"polygons": [[(-5, -5), (5, -5), (5, 5), (-5, 5)]]}


class Chase(gym.Env):
    """Steer a robot to a goal. Each copy writes a recording of its own, of every 20th episode."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, env_index=0):
        self.stream = Stream(f"runs/chase-envs/{env_index}", fps=20)
        self.stream.send_static(ARENA)
        self.episodes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-4, 4, (2, 2))
        self.heading, self.steps = self.np_random.uniform(-np.pi, np.pi), 0
        self.episodes += 1
        self.stream.mark_episode()
        return self.observe(), {}

    def observe(self):
        dx, dy = self.goal - self.position
        bearing = np.arctan2(dy, dx) - self.heading
        return np.array([np.hypot(dx, dy), np.cos(bearing), np.sin(bearing)], np.float32)

    def step(self, action):
        self.heading += 0.3 * action[0]
        ahead = 0.15 * np.array([np.cos(self.heading), np.sin(self.heading)])
        self.position, self.steps = np.clip(self.position + ahead, -5, 5), self.steps + 1
        observation = self.observe()
        if self.episodes % 20 == 1:
            (x, y), (goal_x, goal_y) = self.position, self.goal
            robot = {"x": x, "y": y, "heading": self.heading, "length": 0.8, "width": 0.5}
            goal = {"x": goal_x, "y": goal_y, "radius": 0.5, "color": "#10b981", "label": "goal"}
            self.stream.send({"goal": goal, "robot": robot, "distance": observation[0]})
        has_arrived = observation[0] < 0.5
        return observation, 1.0 if has_arrived else -0.01, has_arrived, self.steps >= 200, {}

    def close(self):
        self.stream.close()


if __name__ == "__main__":
    print("Run `paceline watch runs` to see it.")
    # By its file's name, so that `paceline eval` and `--resume` can make it again.
    with PPO(f"{Path(__file__)}:Chase", n_envs=4, workers=2, n_steps=512, seed=1) as agent:
        result = agent.learn(
            sys.argv[1] if len(sys.argv) > 1 else "1M", out="runs/chase", resume=True
        )
    print(f"Mean return {result.mean_return:.2f}")
