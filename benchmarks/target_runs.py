"""Train SAC in each library until the mean of the last 10 training episodes reaches a target.

The same wrapper stamps every library's episodes. Seconds count from `launched`, the time at which
the process was started. Libraries are imported inside, so that each process holds only its own.
"""

import statistics
import time

import gymnasium

WINDOW = 10
_RECIPE_BUDGET = 1_000_000
_PPO_BUDGET = 2_000_000

# The target, and the settings and budget in RL Zoo's hyperparams/sac.yml.
TASKS = {
    "HalfCheetah-v5": (4000, {"learning_starts": 10_000}, 1_000_000),
    "LunarLanderContinuous-v3": (
        200,
        {
            "learning_rate": lambda remaining: 7.3e-4 * remaining,
            "tau": 0.01,
            "learning_starts": 10_000,
            "policy_kwargs": {"net_arch": [400, 300]},
        },
        500_000,
    ),
    "Pendulum-v1": (-200, {"learning_rate": 1e-3}, 20_000),
}


class EpisodeLog:
    """The episodes of all copies of one environment. Make it just before the model."""

    def __init__(self, env, launched):
        self.env, self.launched = env, launched
        self.import_seconds = time.time() - launched
        self.steps = 0
        self.curve = []
        self.at_target = None

    def make_env(self):
        return _Stamped(gymnasium.make(self.env), self)

    def add(self, episode_return):
        seconds = time.time() - self.launched
        self.curve.append((seconds, self.steps, episode_return))
        if self.at_target or len(self.curve) < WINDOW:
            return
        if statistics.fmean(row[2] for row in self.curve[-WINDOW:]) >= TASKS[self.env][0]:
            self.at_target = {"seconds": seconds, "cpu_seconds": time.process_time()}
            self.at_target["steps"] = self.steps

    def is_below_target(self, *_):
        """Every library's callback: training stops when it returns False."""
        return self.at_target is None

    def outcome(self):
        return {"at_target": self.at_target, "import_s": self.import_seconds, "curve": self.curve}


class _Stamped(gymnasium.Wrapper):
    def __init__(self, env, log):
        super().__init__(env)
        self._log, self._return = log, 0.0

    def reset(self, **options):
        self._return = 0.0
        return self.env.reset(**options)

    def step(self, action):
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self._log.steps += 1
        self._return += float(reward)
        if terminated or truncated:
            self._log.add(self._return)
        return result


def _with_zoo_settings(algorithm, env, seed, launched):
    _, settings, budget = TASKS[env]
    log = EpisodeLog(env, launched)
    model = algorithm("MlpPolicy", log.make_env(), seed=seed, device="cpu", **settings)
    model.learn(budget, log.is_below_target)
    return log.outcome()


def sb3(**arguments):
    from stable_baselines3 import SAC

    return _with_zoo_settings(SAC, **arguments)


def sbx(**arguments):
    from sbx import SAC

    return _with_zoo_settings(SAC, **arguments)


def sb3_with_recipe(env, seed, launched, recipe):
    """`recipe` comes from `sb3_recipe.translate`."""
    import torch
    from stable_baselines3 import SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    log = EpisodeLog(env, launched)
    venv = make_vec_env(log.make_env, recipe["n_envs"], seed)
    if any(recipe["normalize"].values()):
        venv = VecNormalize(venv, gamma=recipe["arguments"]["gamma"], **recipe["normalize"])
    network = {"net_arch": recipe["net_arch"]}
    network["activation_fn"] = getattr(torch.nn, recipe["activation"])
    model = SAC(
        "MlpPolicy", venv, policy_kwargs=network, seed=seed, device="cpu", **recipe["arguments"]
    )
    model.learn(_RECIPE_BUDGET, log.is_below_target)
    return log.outcome()


def _with_no_settings(algorithm, budget, env, seed, launched):
    log = EpisodeLog(env, launched)
    with algorithm(log.make_env, seed=seed) as agent:
        agent.learn(budget, callback=log.is_below_target, progress=False)
    return log.outcome()


def paceline_sac(**arguments):
    from paceline import SAC

    return _with_no_settings(SAC, _RECIPE_BUDGET, **arguments)


def paceline_ppo(**arguments):
    from paceline import PPO

    return _with_no_settings(PPO, _PPO_BUDGET, **arguments)


def fill_our_cache(env):
    from paceline import PPO, SAC

    PPO(env).learn(2048, progress=False)
    SAC(env, learning_starts=500).learn(1000, progress=False)
    return {}


def fill_sbx_cache(env):
    from sbx import SAC

    settings = TASKS[env][1] | {"learning_starts": 100}
    SAC("MlpPolicy", gymnasium.make(env), seed=0, device="cpu", **settings).learn(110)
    return {}
