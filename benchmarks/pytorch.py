"""The torch learner against SB3 and sb3-contrib, at equal settings."""

import functools
import statistics

from benchmarks import trainers
from benchmarks.harness import Program, at_each_thread_count, race
from benchmarks.training import title, work


def pong(steps, seed, **sizes):
    from paceline import PPO

    results = []
    with PPO("ALE/Pong-v5", seed=seed, lr_schedule="constant", device="cpu", **sizes) as agent:
        rate = trainers.timed_rate(
            lambda count: results.append(agent.learn(count, progress=False)), steps, sizes
        )
    return trainers.outcome(rate, results[-1])


def sb3_pong(steps, seed, vector, **sizes):
    """With SB3's own Atari wrappers in either `VecEnv`, or on the emulators that paceline uses."""
    from stable_baselines3 import PPO
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.env_util import make_atari_env

    if vector == "AtariVectorEnv":
        venv = vec_env.VecMonitor(_native_vec_env(sizes["n_envs"]))
    else:
        name, kind = "ale_py:PongNoFrameskip-v4", getattr(vec_env, vector)
        venv = make_atari_env(name, sizes["n_envs"], seed, vec_env_cls=kind)
        venv = vec_env.VecFrameStack(venv, 4)
    settings = {name: sizes[name] for name in ("n_steps", "batch_size", "n_epochs")}
    settings |= {"learning_rate": 2.5e-4, "clip_range": 0.1, "clip_range_vf": 0.1}
    model = PPO("CnnPolicy", venv, ent_coef=0.01, vf_coef=0.25, seed=seed, device="cpu", **settings)
    learn = functools.partial(model.learn, reset_num_timesteps=False)
    rate = trainers.timed_rate(learn, steps, sizes)
    venv.close()
    returns = [float(episode["r"]) for episode in model.ep_info_buffer]
    return {"rate": rate, "return": statistics.fmean(returns) if returns else None}


def _native_vec_env(n_envs):
    from ale_py.vector_env import AtariVectorEnv
    from stable_baselines3.common.vec_env import VecEnv

    games = AtariVectorEnv("pong", n_envs, autoreset_mode="SameStep")

    class Native(VecEnv):
        set_attr = env_method = None

        def reset(self):
            return games.reset(seed=self._seeds[0])[0]

        def step_async(self, actions):
            games.send(actions)

        def step_wait(self):
            observations, rewards, terminated, truncated, _ = games.recv()
            infos = [{} for _ in rewards]
            return observations, rewards.astype(float), terminated | truncated, infos

        def get_attr(self, *_):
            return [None] * n_envs

        def env_is_wrapped(self, *_):
            return [False] * n_envs

        def close(self):
            games.close()

    return Native(n_envs, games.single_observation_space, games.single_action_space)


def recurrent_ppo(**arguments):
    from sb3_contrib import RecurrentPPO

    return trainers.sb3_style(RecurrentPPO, policy="MlpLstmPolicy", **arguments)


def run(only, rounds):
    sizes = {"steps": 4096, "n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 4}
    if only in (name := "ALE/Pong-v5 (8, 128/256/4, Nature CNN), 4,096 steps"):
        on = {
            vector: at_each_thread_count(sb3_pong, {**sizes, "vector": vector}, f"{vector}, ")
            for vector in ("DummyVecEnv", "SubprocVecEnv", "AtariVectorEnv")
        }
        contenders = {
            "paceline": [Program(pong, sizes)],
            "SB3": on["DummyVecEnv"] + on["SubprocVecEnv"],
            "SB3, our emulators": on["AtariVectorEnv"],
        }
        yield race(name, contenders, rounds, peer="SB3", floor=1.8, goal=2.5, max_mb=1500)

    arguments = work("CartPole-v1", 10_240)
    if only in (name := f"Torch learner: {title(arguments)}"):
        contenders = {
            "paceline": [Program(trainers.paceline, {**arguments, "learner": "torch"})],
            "SB3": at_each_thread_count(trainers.sb3, arguments),
        }
        yield race(name, contenders, rounds, peer="SB3", floor=2, goal=3)

    arguments = work("CartPole-v1", 2048, 1, 128, 128, 10)  # RecurrentPPO's defaults.
    if only in (name := f"LSTM of 256: {title(arguments)}"):
        memory = {"lstm_hidden_size": 256, "sequence_length": 128}
        contenders = {
            "paceline": [Program(trainers.paceline, {**arguments, **memory})],
            "RecurrentPPO": at_each_thread_count(recurrent_ppo, arguments),
        }
        yield race(name, contenders, rounds, peer="RecurrentPPO", floor=2, goal=4)
