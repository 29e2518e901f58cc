"""An SB3 script with only its import changed."""

import functools
import importlib
import statistics
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from benchmarks.harness import CORES, Program, at_each_thread_count, race, spread, verdict
from benchmarks.trainers import bare, ready_made_actions, timed_rate

OURS, THEIRS = "paceline.sb3", "stable_baselines3"
# The environment, whether it has VecNormalize and a callback, the floor and the goal.
ROWS = [("CartPole-v1", False, 15, 25), ("HalfCheetah-v5", True, 3.5, 5)]
LEARNING = [("CartPole-v1", 40_960), ("Pendulum-v1", 102_400)]
_SMALL_SAC = {"batch_size": 100, "policy_kwargs": {"net_arch": [64, 64]}}
# The actions and the invalid ones of the example in sb3-contrib's manual, and of its tests.
_MASKED_TOYS = {
    "the masked toy with 80 actions": (80, 60),
    "the masked toy with 20 actions": (20, 10),
}
# The class, the environment, its arguments, the steps, the floor and the goal.
OTHER_ROWS = [
    ("SAC", "Pendulum-v1", _SMALL_SAC, 3000, 10, 20),
    ("SAC", "HalfCheetah-v5", {}, 1000, 2, 3.5),
    ("DQN", "CartPole-v1", {}, 20_000, 5, 10),
    *(("MaskablePPO", toy, {}, 6144, 8, 20) for toy in _MASKED_TOYS),
]
SEEDS = range(1, 6)


def script(module, env, steps, seed, is_equipped=False):
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    class Tally(BaseCallback):
        total = 0.0

        def _on_step(self):
            self.total += self.locals["rewards"][0] + self.locals["infos"][0]["x_velocity"]
            return True

    venv = VecNormalize(make_vec_env(env, seed=seed)) if is_equipped else env
    model = importlib.import_module(module).PPO("MlpPolicy", venv, seed=seed, device="cpu")
    callback = Tally() if is_equipped else None
    learn = functools.partial(model.learn, callback=callback, reset_num_timesteps=False)
    rate = timed_rate(learn, steps, {"n_envs": 1, "n_steps": model.n_steps})
    return {
        "rate": rate,
        "return": statistics.fmean(float(each["r"]) for each in model.ep_info_buffer),
    }


def _masked_toy(name):
    from sb3_contrib.common.envs import InvalidActionEnvDiscrete

    n_actions, n_invalid = _MASKED_TOYS[name]
    return InvalidActionEnvDiscrete(dim=n_actions, n_invalid_actions=n_invalid)


def other_script(module, name, env, arguments, steps, seed):
    if env in _MASKED_TOYS:
        env = _masked_toy(env)
        module = "sb3_contrib" if module == THEIRS else module
    kind = getattr(importlib.import_module(module), name)
    model = kind("MlpPolicy", env, seed=seed, device="cpu", **arguments)
    model.learn(200)  # Updates have begun after this.
    start = perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return {
        "rate": steps / (perf_counter() - start),
        "return": statistics.fmean(float(each["r"]) for each in model.ep_info_buffer),
    }


def vec_env_alone(env, steps, seed, is_equipped=False):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    has_masks = env in _MASKED_TOYS
    venv = make_vec_env(functools.partial(_masked_toy, env) if has_masks else env, seed=seed)
    venv = VecNormalize(venv) if is_equipped else venv
    actions = [each[None] for each in ready_made_actions(venv, steps, seed)]
    venv.reset()
    start = perf_counter()
    for each in actions:
        if has_masks:
            venv.env_method("action_masks")
        venv.step(each)
    return {"rate": steps / (perf_counter() - start)}


def run(only, rounds):
    for env, is_equipped, floor, goal in ROWS:
        title = f"speed: {env}"
        if is_equipped:
            title += ", with VecNormalize and a callback"
        if only in title:
            work = {"env": env, "steps": 20_480, "is_equipped": is_equipped}
            contenders = {
                "paceline.sb3": [Program(script, {"module": OURS, **work})],
                "SB3": at_each_thread_count(script, {"module": THEIRS, **work}),
                "SB3's VecEnv alone": [Program(vec_env_alone, work)],
                "bare environment": [Program(bare, work)],
            }
            yield race(title, contenders, rounds, peer="SB3", floor=floor, goal=goal)
    for name, env, arguments, steps, floor, goal in OTHER_ROWS:
        if only in (title := f"speed: {name} on {env}"):
            work = {"name": name, "env": env, "arguments": arguments, "steps": steps}
            contenders = {
                "paceline.sb3": [Program(other_script, {"module": OURS, **work})],
                "SB3": at_each_thread_count(other_script, {"module": THEIRS, **work}),
                "SB3's VecEnv alone": [Program(vec_env_alone, {"env": env, "steps": steps})],
            }
            yield race(title, contenders, rounds, peer="SB3", floor=floor, goal=goal)
    for env, steps in LEARNING:
        if only in (title := f"learning: {env}, {steps + 2048:,} steps"):
            ours, theirs = (_returns(module, env, steps) for module in (OURS, THEIRS))
            print(f"\n{title}\n  ours {spread(ours, '{:.0f}')}, SB3 {spread(theirs, '{:.0f}')}")
            gap = statistics.fmean(ours) - statistics.fmean(theirs)
            error = sum(statistics.variance(each) / len(each) for each in (ours, theirs)) ** 0.5
            means = f"{statistics.fmean(ours):.1f} and {statistics.fmean(theirs):.1f}"
            text = f"  means {means}: {gap:+.1f}, with a standard error of {error:.1f}"
            yield verdict(text, gap >= -2 * error)


def _returns(module, env, steps):
    work, one_thread = {"module": module, "env": env, "steps": steps}, {"OMP_NUM_THREADS": "1"}
    with ThreadPoolExecutor(CORES) as pool:
        programs = [Program(script, {**work, "seed": seed}, "", one_thread) for seed in SEEDS]
        return [each["return"] for each in pool.map(Program.run, programs)]
