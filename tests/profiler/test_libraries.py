"""Real libraries, unmodified: exact steps, and the phases that each should have."""

import functools

import gym as old_gym
import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from dm_control import suite
from stable_baselines3.common.env_util import make_vec_env
from torchrl.envs import GymEnv, SerialEnv, StepCounter, TransformedEnv

from paceline import PPO, profile, span

pytestmark = pytest.mark.alone


def counts(account):
    return {name: stats.count for name, stats in account.phases.items()}


def test_sb3_ppo():
    with profile() as account:
        envs = make_vec_env("CartPole-v1", 2)
        sb3.PPO("MlpPolicy", envs, n_steps=256, n_epochs=4, device="cpu").learn(1024)
    assert (account.steps, account.notes) == (1024, [])
    assert counts(account).items() >= {"env_step": 512, "policy": 511, "update": 2}.items()
    assert counts(account)["env_reset"] > 10
    assert len(account.minibatches.means_s) == 64
    assert account.processes[0].networks.parameters == 9155
    assert any("torch" in each["file"] for each in account.to_dict()["phases"]["update"]["lines"])


def test_sb3_sac():
    with profile() as account:
        options = {"learning_starts": 50, "policy_kwargs": {"net_arch": [8]}, "device": "cpu"}
        sb3.SAC("MlpPolicy", "Pendulum-v1", **options).learn(100)
    assert (account.steps, counts(account)["update"], counts(account)["policy"]) == (100, 50, 99)


def test_sb3_with_workers_and_an_environment_from_main(profiled):
    done = profiled("""
        import gymnasium as gym
        from stable_baselines3 import PPO
        from stable_baselines3.common.vec_env import SubprocVecEnv

        class Own(gym.Env):
            observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
            def reset(self, **_): return 0, {}
            def step(self, action): return 0, 1.0, False, False, {}

        if __name__ == "__main__":
            PPO("MlpPolicy", SubprocVecEnv([Own] * 2), n_steps=128, n_epochs=1).learn(512)
    """)
    lanes = [
        lane["phases"] for lane in done.profile["lanes"] if lane["phases"]["env_step"]["count"]
    ]
    assert (done.code, done.profile["steps"]) == (0, 512)
    assert [lane["env_step"]["count"] for lane in lanes] == [256] * 3
    assert [lane["policy"]["count"] for lane in lanes] == [255, 0, 0]
    assert lanes[0]["wait"]["count"] >= 512


@pytest.mark.parametrize("copies", [1, 3])
def test_torchrl(copies):
    make = functools.partial(GymEnv, "CartPole-v1")
    env = TransformedEnv(SerialEnv(copies, make) if copies > 1 else make(), StepCounter())
    env.reset()
    with profile() as account:
        env.rollout(60, break_when_any_done=False)
    assert (account.steps, counts(account)["env_step"]) == (60 * copies, 60)
    assert counts(account)["env_reset"] >= 2


def test_a_plain_pytorch_loop():
    env, network = gym.make("CartPole-v1"), torch.nn.Linear(4, 2)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    with profile() as account:
        observation, _ = env.reset(seed=0)
        for step in range(1, 101):
            logits = network(torch.as_tensor(observation))
            observation, _, ended, _, _ = env.step(int(logits.argmax()))
            if step % 10 == 0:
                logits.sum().backward()
                optimizer.step()
            if ended:
                observation, _ = env.reset()
    assert (account.steps, counts(account)["update"], counts(account)["policy"]) == (100, 10, 99)


def test_dm_control():
    env = suite.load("cartpole", "balance")
    with profile() as account:
        env.reset()
        for _ in range(50):
            env.step(np.zeros(1))
        env.physics.render(8, 8)
    assert (account.steps, counts(account)["env_reset"], counts(account)["render"]) == (50, 1, 1)


def test_old_gym():
    with profile() as account:
        env, envs = old_gym.make("Pendulum-v1"), old_gym.vector.make("Pendulum-v1", 3, False)
        env.reset(), envs.reset()
        for _ in range(20):
            env.step([0]), envs.step([[0]] * 3)
    assert account.steps == 80


def test_paceline_keeps_its_own_account_and_its_result():
    def train():
        agent = PPO("CartPole-v1", n_steps=128, seed=0)
        return agent.learn(512, callback=span("mine")(lambda *_: None), progress=False)

    with profile() as account:
        result = train()
    assert (account.steps, counts(account)["update"]) == (512, 4)
    assert account.spans["mine"].count == result.profile.spans["mine"].count == 4
    assert result.mean_return == train().mean_return


def test_the_paceline_command_with_workers(spawn, finish):
    train = [
        "train",
        "CartPole-v1",
        "--steps",
        "512",
        "--n-envs",
        "2",
        "--n-steps",
        "128",
        "--workers",
        "2",
    ]
    done = finish(spawn("-m", "paceline", "profile", "--out=out", "-m", "paceline", *train))
    steps = [lane["phases"]["env_step"]["count"] for lane in done.profile["lanes"]]
    assert (done.code, done.profile["steps"], sorted(steps)[-2:]) == (0, 512, [256, 256])
    assert done.profile["phases"]["update"]["count"] == 2
