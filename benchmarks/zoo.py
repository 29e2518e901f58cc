"""Read every entry of RL Zoo's four files, and train six of them to its published scores.

The files are not part of this repository. RL_ZOO_PATH is a PYTHONPATH that has rl_zoo3. The scores
are from RL Zoo's benchmark.md: one run each, with the mean and the standard deviation of its
deterministic episodes. Its LunarLander was v2.
"""

import os
import statistics
from pathlib import Path

import yaml

from benchmarks.harness import verdict
from paceline.algorithms.table import ALGORITHMS, agent_type, schema_of
from paceline.base.errors import InputError
from paceline.settings.config import read_config

_PUBLISHED = {
    ("ppo", "CartPole-v1"): (500.0, 0.0),
    ("ppo", "Acrobot-v1"): (-73.5, 18.2),
    ("ppo", "LunarLander-v3"): (242.1, 31.8),
    ("dqn", "Acrobot-v1"): (-76.6, 11.8),
    ("sac", "Pendulum-v1"): (-157.0, 88.7),
    ("td3", "Pendulum-v1"): (-151.9, 90.2),
}
_TOLERATED_SHARE = 0.1
_EPISODES = 200


def _count_entries(path):
    entries = yaml.safe_load(path.read_text())
    reasons = []
    for name in entries:
        try:
            read_config(path, schema_of, env="ALE/Pong-v5" if name == "atari" else name)
        except InputError as error:
            lines = [line for line in str(error).splitlines() if line.endswith(")")]
            reasons.append(" and ".join(line.split()[0].rstrip(":") for line in lines))
    refused = ", ".join(f"{reasons.count(each)} for {each}" for each in dict.fromkeys(reasons))
    read = len(entries) - len(reasons)
    return verdict(f"  {path.name}: {read} of {len(entries)} read. {refused}", all(reasons))


def _score(algo, env, path, seed):
    with agent_type(algo)(env, config=path, seed=seed) as agent:
        agent.learn(progress=False)
        return agent.evaluate(_EPISODES).mean_return


def run(only, rounds):
    roots = os.environ.get("RL_ZOO_PATH", "").split(os.pathsep)
    folders = (Path(root, "rl_zoo3/hyperparams") for root in roots)
    folder = next((each for each in folders if each.is_dir()), None)
    if folder is None:
        yield verdict("\nSet RL_ZOO_PATH to a PYTHONPATH that has rl_zoo3", False)
        return
    print("\nRL Zoo's files")
    for algo in ALGORITHMS:
        yield _count_entries(folder / f"{algo}.yml")
    for (algo, env), (published, spread) in _PUBLISHED.items():
        if only not in f"{algo} {env}":
            continue
        scores = [_score(algo, env, folder / f"{algo}.yml", seed + 1) for seed in range(rounds)]
        ours = ", ".join(f"{score:.1f}" for score in scores)
        is_close = statistics.fmean(scores) >= published - _TOLERATED_SHARE * abs(published)
        yield verdict(f"  {algo} {env}: {ours}, against {published} +/- {spread}", is_close)
