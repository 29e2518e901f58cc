"""Train CartPole-v1 until it is solved, and print where the time went. `make demo` runs this."""

import sys

from paceline import PPO

SOLVED = 475  # Gymnasium's threshold, for the mean return of 100 episodes.


def unsolved(agent, metrics):
    return metrics["episodes"] < 100 or metrics["mean_return"] < SOLVED


result = PPO("CartPole-v1", seed=1).learn(200_000, callback=unsolved)
if result.mean_return < SOLVED:
    sys.exit(
        f"Not solved: the mean return is {result.mean_return:.1f} after {result.steps:,} steps."
    )
print(f"\nSolved: a mean return of {result.mean_return:.1f} over the last 100 episodes.\n")
print(result.profile)
