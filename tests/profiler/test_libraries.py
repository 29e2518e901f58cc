"""Real libraries, unmodified: exact steps, and the phases that each should have.

Each test imports its own library, so that merely collecting this file loads none of them.
"""

import functools
import time

import gymnasium as gym
import numpy as np
import pytest

from paceline import profile

pytestmark = [pytest.mark.slow, pytest.mark.extras]


def counts(account):
    return {name: stats.count for name, stats in account.phases.items()}


def test_sb3_ppo():
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    with profile() as account:
        envs = make_vec_env("CartPole-v1", 2, seed=0)
        PPO("MlpPolicy", envs, n_steps=256, n_epochs=4, device="cpu", seed=0).learn(1024)
    assert (account.steps, account.notes) == (1024, [])
    assert counts(account).items() >= {"env_step": 512, "policy": 511, "update": 2}.items()
    assert counts(account)["env_reset"] > 10
    assert len(account.minibatches.means_s) == 64
    assert account.processes[0].networks.parameters == 9155
    assert any("torch" in each["file"] for each in account.to_dict()["phases"]["update"]["lines"])


def test_sb3_sac():
    from stable_baselines3 import SAC

    small = {"policy_kwargs": {"net_arch": [8]}, "batch_size": 8, "buffer_size": 100}
    with profile() as account:
        SAC("MlpPolicy", "Pendulum-v1", learning_starts=20, device="cpu", seed=0, **small).learn(30)
    assert account.steps == 30
    assert counts(account).items() >= {"update": 10, "policy": 29}.items()


def test_sb3_with_workers_when_it_is_imported_after_the_profiler_starts(profiled):
    done = profiled("""
        import gymnasium as gym
        from stable_baselines3 import PPO
        from stable_baselines3.common.vec_env import SubprocVecEnv

        class Own(gym.Env):
            observation_space = action_space = gym.spaces.Discrete(2)
            def reset(self, **_): return 0, {}
            def step(self, action): return 0, 1.0, False, False, {}

        envs = SubprocVecEnv([Own] * 2, start_method="fork")
        PPO("MlpPolicy", envs, n_steps=32, n_epochs=1, device="cpu", seed=0).learn(128)
    """)
    phases = [lane["phases"] for lane in done.profile["lanes"]]
    stepping = [each for each in phases if each["env_step"]["count"]]
    assert (done.code, done.profile["steps"]) == (0, 128)
    assert [each["env_step"]["count"] for each in stepping] == [64, 64, 64]
    assert [each["policy"]["count"] for each in stepping] == [63, 0, 0]
    assert stepping[0]["update"]["count"] == 2
    assert stepping[0]["wait"]["count"] >= 128


@pytest.mark.parametrize("copies", [1, 3])
def test_torchrl(copies):
    import torch
    from torchrl.envs import GymEnv, SerialEnv, StepCounter, TransformedEnv

    make = functools.partial(GymEnv, "CartPole-v1")
    # No pole can fall within five steps, so every episode has exactly that length.
    env = TransformedEnv(
        SerialEnv(copies, make) if copies > 1 else make(), StepCounter(max_steps=5)
    )
    torch.manual_seed(0)
    env.set_seed(0)
    env.reset()
    with profile() as account:
        env.rollout(18, break_when_any_done=False)
    assert account.steps == 18 * copies
    assert counts(account).items() >= {"env_step": 18, "env_reset": 4}.items()


def test_a_plain_pytorch_loop():
    import torch

    torch.manual_seed(0)
    env = gym.make("CartPole-v1")
    network = torch.nn.Linear(4, 2)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    with profile() as account:
        observation, _ = env.reset(seed=0)
        for step in range(1, 101):
            logits = network(torch.as_tensor(observation))
            observation, _, terminated, _, _ = env.step(int(logits.argmax()))
            if step % 10 == 0:
                logits.sum().backward()
                optimizer.step()
            if terminated:
                observation, _ = env.reset()
    assert account.steps == 100
    assert counts(account).items() >= {"update": 10, "policy": 99}.items()


def test_dm_control():
    from dm_control import suite

    env = suite.load("cartpole", "balance", task_kwargs={"random": 0})
    with profile() as account:
        env.reset()
        for _ in range(50):
            env.step(np.zeros(1))
        env.physics.render(8, 8)
    assert account.steps == 50
    assert counts(account).items() >= {"env_reset": 1, "render": 1}.items()


def test_old_gym():
    import gym as old_gym

    with profile() as account:
        single = old_gym.make("Pendulum-v1")
        vector = old_gym.vector.make("Pendulum-v1", num_envs=3, asynchronous=False)
        single.reset(seed=0)
        vector.reset(seed=0)
        for _ in range(20):
            single.step([0])
            vector.step([[0]] * 3)
    assert account.steps == 20 * (1 + 3)


def test_torchrls_adapters_are_named_inside_a_serial_env():
    from torchrl.envs import GymEnv, SerialEnv

    env = SerialEnv(2, functools.partial(GymEnv, "CartPole-v1"))
    env.reset()
    with profile() as account:
        env.rollout(1000, break_when_any_done=False)
    findings = {finding.id: finding for finding in account.findings}
    assert "GymEnv inside SerialEnv" in findings["wrapper-overhead"].measured
    assert "slow-env" not in findings


def test_pettingzoos_parallel_api_counts_each_agents_decision():
    from pettingzoo.test.example_envs import generated_agents_parallel_v0

    env = generated_agents_parallel_v0.parallel_env(max_cycles=30)
    decisions = 0
    with profile() as account:
        env.reset(seed=0)
        for _ in range(30):
            decisions += len(env.agents)
            env.step(actions={agent: env.action_space(agent).sample() for agent in env.agents})
    assert account.steps == decisions > 60
    assert counts(account).items() >= {"env_step": 30, "env_reset": 1}.items()


def test_pettingzoos_turn_based_api_counts_no_finished_agent_and_times_observations():
    from pettingzoo.test.example_envs import generated_agents_env_v0
    from pettingzoo.utils import OrderEnforcingWrapper

    class SlowToObserve(generated_agents_env_v0.raw_env):
        def observe(self, agent):
            time.sleep(0.001)
            return super().observe(agent)

    env = OrderEnforcingWrapper(SlowToObserve(max_cycles=10))
    actions = []
    with profile() as account:
        env.reset(seed=0)
        for agent in env.agent_iter():
            _, _, terminated, truncated, _ = env.last()
            actions.append(None if terminated or truncated else env.action_space(agent).sample())
            env.step(actions[-1])
    assert 0 < account.steps == len(actions) - actions.count(None) < len(actions)
    assert account.phases["env_step"].total_s > 0.001 * (len(actions) - 1)


@pytest.mark.parametrize("in_workers", [False, True])
def test_sb3s_evaluations_are_counted_apart_whenever_they_come(in_workers):
    from stable_baselines3 import PPO
    from stable_baselines3.common import evaluation
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    original = evaluation.evaluate_policy
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    with profile() as account:
        eval_env = make_vec_env("Pendulum-v1", 1, **(options if in_workers else {}))
        model = PPO("MlpPolicy", "Pendulum-v1", n_steps=64, n_epochs=1, device="cpu")
        evaluation.evaluate_policy(model, eval_env, n_eval_episodes=1)
        model.learn(128, EvalCallback(eval_env, n_eval_episodes=1, eval_freq=64, verbose=0))
        eval_env.close()
    assert (account.steps, account.to_dict()["evaluation_steps"]) == (128, 600)
    assert account.spans["evaluation"].count == 3
    assert [lane.count("env_step") for lane in account.lanes if lane.count("env_step")] == [128]
    assert "Evaluation took 600 steps" in str(account)
    assert evaluation.evaluate_policy is original


def test_a_program_that_only_evaluates_is_profiled_step_by_step():
    from stable_baselines3 import PPO
    from stable_baselines3.common import evaluation

    model = PPO("MlpPolicy", "Pendulum-v1", device="cpu")
    with profile() as account:
        evaluation.evaluate_policy(model, model.get_env(), n_eval_episodes=1)
    assert account.steps == counts(account)["env_step"] == 200


@pytest.mark.parametrize(
    ("marker", "algorithm", "recipe"),
    [
        ("clip_coef", "ppo", "classic"),
        ("start_e", "dqn", None),
        ("start_e=1, n_atoms", "other", None),
    ],
)
def test_a_program_in_cleanrls_style_is_known_by_its_arguments(profiled, marker, algorithm, recipe):
    done = profiled(f"""
        import argparse, game
        args = argparse.Namespace(exp_name="", torch_deterministic=1, total_timesteps=9, {marker}=1)
        game.play(9)
    """)
    training = done.profile["account"]["training"]
    assert (training["algo"], training.get("recipe")) == (algorithm, recipe)
