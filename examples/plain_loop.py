"""A program to profile, with a fault: it draws each frame, unless --no-frames is given."""

import sys

import gymnasium as gym

env = gym.make("CartPole-v1", render_mode="rgb_array")
observation, _ = env.reset(seed=0)
for _ in range(500):
    observation, _, terminated, truncated, _ = env.step(int(observation[2] + observation[3] > 0))
    if "--no-frames" not in sys.argv:
        env.render()
    if terminated or truncated:
        observation, _ = env.reset()
