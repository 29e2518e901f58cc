"""The torch learner on CUDA against the same machine's CPU. It needs nothing but PyTorch.

Pong is added if ale-py is installed, and two learners if there are two GPUs. DEVICE=cpu tries the
table itself on a machine without one.
"""

import importlib.util
import os
import time

from benchmarks import trainers
from benchmarks.harness import Program, race

_SECONDS = 6
_ATARI = {"n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 4}
_ROWS = {
    "Noise of 4x84x84 (8, 128/256/4, Nature CNN)": {"env": "noise", **_ATARI},
    "Noise of 4x84x84 (64, 64/1024/1, IMPALA)": {
        "env": "noise",
        "encoder": "impala",
        "n_envs": 64,
        "n_steps": 64,
        "batch_size": 1024,
        "n_epochs": 1,
    },
    "NumPy CartPole (4096, 24/24576/5, 512x256x128)": {
        "env": "CartPole-v1",
        "vectorized": True,
        "n_envs": 4096,
        "n_steps": 24,
        "batch_size": 24_576,
        "n_epochs": 5,
        "net_arch": [512, 256, 128],
    },
}
_PONG_ROWS = {
    f"ALE/Pong-v5, recipe {recipe}": {"env": "ALE/Pong-v5", "recipe": recipe}
    for recipe in ("atari", "atari-fast")
}


def noise():
    """An environment that costs almost nothing, so that the network is all that is timed."""
    import gymnasium

    class Noise(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), "uint8")
        action_space = gymnasium.spaces.Discrete(6)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.frames = self.np_random.integers(256, size=(8, 4, 84, 84), dtype="uint8")
            return self.frames[0], {}

        def step(self, action):
            return self.frames[action], float(action == 0), False, False, {}

    return Noise()


def train(env, seed, **settings):
    """One rollout is set-up. Whole rollouts are then timed, until some seconds have passed."""
    from paceline import PPO

    with PPO(noise if env == "noise" else env, seed=seed, **settings) as agent:
        agent.learn(10**9, callback=lambda *_: False, progress=False)
        first, start = agent.steps, time.perf_counter()
        result = agent.learn(
            10**9, callback=lambda *_: time.perf_counter() < start + _SECONDS, progress=False
        )
        return trainers.outcome((agent.steps - first) / (time.perf_counter() - start), result)


def run(only, rounds):
    import torch

    device = os.environ.get("DEVICE", "cuda")
    if device == "cuda":
        if not torch.cuda.is_available():
            raise SystemExit("The table gpu needs a GPU, and PyTorch finds none.")
        print(f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}")
    rows = _ROWS | (_PONG_ROWS if importlib.util.find_spec("ale_py") else {})
    for name, work in rows.items():
        if only in name:
            contenders = {
                "GPU": [Program(train, {**work, "device": device})],
                "CPU": [Program(train, {**work, "device": "cpu"})],
            }
            if torch.cuda.device_count() > 1:
                contenders["2 GPUs"] = [Program(train, {**work, "device": device, "n_learners": 2})]
            yield race(name, contenders, min(rounds, 2), peer="CPU", floor=1)
