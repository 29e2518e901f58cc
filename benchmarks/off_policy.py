"""The steps a second of SAC, TD3 and DQN against the peers, at equal settings."""

from benchmarks import off_policy_trainers as trainers
from benchmarks.harness import JAX_CACHE, Program, at_each_thread_count, race
from benchmarks.training import best_blas

# These are SB3's defaults, written out where SBX has others.
_SAC = {"algorithm": "SAC", "net_arch": [256, 256], "batch_size": 256, "learning_rate": 3e-4}
_TD3 = {"algorithm": "TD3", "net_arch": [400, 300], "batch_size": 256, "learning_rate": 1e-3}
_DQN = {"algorithm": "DQN", "net_arch": [64, 64], "batch_size": 32, "target_update_interval": 10**4}
_SMALL_SAC = _SAC | {"net_arch": [64, 64], "batch_size": 100}

# The work, our steps and the peers' (each a second or two), the peer, the floor and the goal.
ROWS = [
    (_SMALL_SAC | {"env": "Pendulum-v1"}, 12_000, 600, "SB3", 18, 30),
    (_SMALL_SAC | {"env": "Pendulum-v1"}, 12_000, 12_000, "rl-tools", 1.2, 2),
    (_SAC | {"env": "HalfCheetah-v5"}, 800, 200, "SB3", 2.5, 4),
    (_TD3 | {"env": "Pendulum-v1"}, 800, 200, "SB3", 2.5, 4),
    (_DQN | {"env": "CartPole-v1"}, 80_000, 4000, "SB3", 25, 45),
]


def _title(work, peer):
    network = "x".join(map(str, work["net_arch"]))
    return "{algorithm} on {env} ({}, batch {batch_size}), against {}".format(network, peer, **work)


def run(only, rounds):
    for work, our_steps, peer_steps, peer, floor, goal in ROWS:
        if only not in _title(work, peer):
            continue
        ours, theirs = work | {"steps": our_steps}, work | {"steps": peer_steps}
        contenders = {"paceline": [Program(trainers.paceline, ours)]}
        if peer == "SB3":
            contenders["paceline, threads=1"] = [Program(trainers.paceline, ours | {"threads": 1})]
            contenders["SB3"] = at_each_thread_count(trainers.sb3, theirs)
            contenders["SBX"] = at_each_thread_count(trainers.sbx, theirs, **JAX_CACHE)
        else:
            contenders["rl-tools"] = at_each_thread_count(trainers.rl_tools, theirs, **best_blas())
        yield race(_title(work, peer), contenders, rounds, peer=peer, floor=floor, goal=goal)
