"""What paceline adds to an environment's step, and what workers bring."""

import functools
import statistics
from time import perf_counter, thread_time

from benchmarks import trainers
from benchmarks.harness import Program, at_each_thread_count, race, spread, verdict
from benchmarks.training import title, work

CHEETAH = "dm_control/cheetah-run"


def _rollout_seconds(env, actions):
    from paceline import rollout

    policy = functools.partial(next, iter(actions))  # Costs next to nothing, as in the bare loop.
    start = perf_counter()
    rollout(env, policy, len(actions))
    return perf_counter() - start


def _bare_dm_loop(env, actions):
    start = perf_counter()
    env.reset()
    for action in actions:
        if env.step(action).last():
            env.reset()
    return perf_counter() - start


def added_cost(env, by, seed):
    """Microseconds a step: the median difference of 60 short alternating pairs in one process."""
    from paceline import Timer

    made = trainers.make_env(env)
    actions = trainers.ready_made_actions(made, 999, seed)
    # dm_control's bare loop is on dm_control itself, so that our adapter counts as added cost.
    bare = (
        functools.partial(_bare_dm_loop, made.env)
        if env == CHEETAH
        else functools.partial(trainers.bare_loop, made)
    )
    ours = (
        functools.partial(trainers.bare_loop, Timer(made))
        if by == "Timer"
        else functools.partial(_rollout_seconds, made)
    )
    differences = []
    for pair in range(60):
        seconds = {}
        for loop in (bare, ours)[:: -1 if pair % 2 else 1]:
            made.reset(seed=pair)
            seconds[loop] = loop(actions)
        differences.append((seconds[ours] - seconds[bare]) / len(actions) * 1e6)
    return {"added_us": statistics.median(differences)}


def paceline_rollout(env, steps, seed):
    made = trainers.make_env(env)
    actions = trainers.ready_made_actions(made, steps, seed)
    _rollout_seconds(made, actions[:100])
    return {"rate": steps / _rollout_seconds(made, actions)}


def torchrl_rollout(env, steps, seed):
    import torch
    from torchrl.envs import DMControlEnv, GymEnv, Timer, TransformedEnv, set_gym_backend

    with set_gym_backend("gymnasium"):
        base = (
            DMControlEnv("cheetah", "run")
            if env == CHEETAH
            else GymEnv(env, categorical_action_encoding=True)
        )
    timed = TransformedEnv(base, Timer())
    timed.set_seed(seed)
    ready = iter([timed.action_spec.rand() for _ in range(steps + 100)])

    def policy(tensordict):
        return tensordict.set("action", next(ready))

    with torch.no_grad():
        timed.rollout(100, policy, break_when_any_done=False)
        start = perf_counter()
        timed.rollout(steps, policy, break_when_any_done=False)
    return {"rate": steps / (perf_counter() - start)}


def busy_cartpole():
    """CartPole that burns 1 ms of CPU time a step."""
    import gymnasium as gym

    class Busy(gym.Wrapper):
        def step(self, action):
            until = thread_time() + 1e-3
            while thread_time() < until:
                pass
            return self.env.step(action)

    return Busy(gym.make("CartPole-v1"))


def paceline_collect(env, steps, seed, n_envs, n_steps, workers):
    """Everything in training but the update."""
    from paceline import PPO

    with PPO(
        env, recipe="sb3", seed=seed, n_envs=n_envs, n_steps=n_steps, workers=workers
    ) as agent:
        before = agent.learn(n_envs * n_steps, progress=False).profile
        start = perf_counter()
        after = agent.learn(steps, progress=False).profile
        seconds = perf_counter() - start
    seconds -= after.phases["update"].total_s - before.phases["update"].total_s
    stepping = trainers.environment_seconds(after) - trainers.environment_seconds(before)
    return {"rate": steps / seconds, "shares": {"environment": stepping / seconds}}


def sb3_collect(env, steps, seed, n_envs, n_steps, vec_env):
    from stable_baselines3 import PPO
    from stable_baselines3.common import vec_env as kinds
    from stable_baselines3.common.env_util import make_vec_env

    venv = make_vec_env(env, n_envs, seed, vec_env_cls=getattr(kinds, vec_env))
    model = PPO("MlpPolicy", venv, n_steps=n_steps, seed=seed, device="cpu")
    model.train = lambda: None
    model.learn(n_envs * n_steps)
    start = perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    seconds = perf_counter() - start
    venv.close()
    return {"rate": steps / seconds}


def run(only, rounds):
    for by, env, limit in (
        ("rollout", "CartPole-v1", 3),
        ("rollout", CHEETAH, 8),
        ("Timer", "CartPole-v1", 1.5),
    ):
        if only in (name := f"{by} over a bare loop on {env}"):
            added = [
                Program(added_cost, {"env": env, "by": by, "seed": n}).run()["added_us"]
                for n in range(rounds)
            ]
            text = f"\n{name}: adds {spread(added, '{:.2f}')} us a step, limit {limit}"
            yield verdict(text, statistics.median(added) <= limit)
    for name, contenders, peer, floor in _races():
        if only in name:
            yield race(name, contenders, rounds, peer=peer, floor=floor)


def _races():
    for env, floor in (("CartPole-v1", 30), (CHEETAH, 6)):
        arguments = {"env": env, "steps": 10_000}
        contenders = {
            "paceline": [Program(paceline_rollout, arguments)],
            "TorchRL": at_each_thread_count(torchrl_rollout, arguments),
        }
        yield f"rollout with timings on {env}, 10,000 steps", contenders, "TorchRL", floor

    busy = work(f"{__name__}:busy_cartpole", 8192, 8, 256)
    contenders = {
        f"{n} workers": [Program(trainers.paceline, {**busy, "workers": n})] for n in (2, 0)
    }
    yield title({**busy, "env": "Workers on a 1 ms step"}), contenders, "0 workers", 1.8

    collect = {"env": "HalfCheetah-v5", "steps": 40_960, "n_envs": 16, "n_steps": 256}
    contenders = {
        "paceline": [Program(paceline_collect, {**collect, "workers": 2}, "2 workers")],
        "SB3": [
            program
            for kind in ("DummyVecEnv", "SubprocVecEnv")
            for program in at_each_thread_count(
                sb3_collect, {**collect, "vec_env": kind}, f"{kind}, "
            )
        ],
    }
    yield "Collecting HalfCheetah-v5 (16, 256, 64x64), 40,960 steps", contenders, "SB3", 2.5

    cheetah = work(CHEETAH, 20_480)
    contenders = {
        "paceline": [Program(trainers.paceline, cheetah)],
        "SB3": at_each_thread_count(trainers.sb3, cheetah),
        "bare environment": [Program(trainers.bare, cheetah)],
    }
    yield title(cheetah), contenders, "SB3", 8
