"""A call that is written for SB3 is refused, with the call that replaces it."""

import pytest
from toys import Counter, quick

from paceline import DQN, PPO, SAC, TD3


def refusal_of(call):
    with pytest.raises(ValueError, match=r"is SB3's way.* from paceline\.sb3 import PPO$") as error:
        call()
    return str(error.value)


@pytest.mark.parametrize(
    ("call", "replacement"),
    [
        (lambda: PPO("MlpPolicy", "CartPole-v1"), "Use PPO('CartPole-v1')"),
        (lambda: PPO("MlpPolicy", env=Counter(), verbose=1), "Use PPO(env)"),
        (lambda: PPO("MlpLstmPolicy", Counter()), "Use PPO(env, lstm_hidden_size=256)"),
        (lambda: PPO(policy="MlpPolicy", env=Counter()), "Leave it out"),
        (lambda: quick(use_sde=True), "there is no gSDE"),
        (lambda: quick(tensorboard_log="logs"), "Use learn(out='logs', tensorboard=True)"),
        (lambda: quick().learn(total_timesteps=5000), "Use learn(5000)"),
    ],
)
def test_sb3s_arguments_get_their_replacement(call, replacement):
    assert replacement in refusal_of(call)


@pytest.mark.slow
@pytest.mark.extras
def test_sb3s_policy_class_and_its_arguments_get_their_replacement():
    from stable_baselines3.common.policies import ActorCriticPolicy
    from torch import nn

    assert "Use PPO(env)" in refusal_of(lambda: PPO(ActorCriticPolicy, Counter()))
    kwargs = {"net_arch": {"pi": [8], "vf": [4]}, "activation_fn": nn.ReLU, "optimizer_class": 1}
    assert (
        "Use PPO(env, net_arch={'pi': [8], 'vf': [4]}, activation='relu'); "
        "there is no setting for optimizer_class"
    ) in refusal_of(lambda: quick(policy_kwargs=kwargs))
    refusal = refusal_of(lambda: quick(policy_kwargs={"activation_fn": nn.Mish}))
    assert "no setting for activation_fn=Mish" in refusal


@pytest.mark.slow
@pytest.mark.extras
def test_sb3s_callbacks_get_their_replacement():
    from stable_baselines3.common import callbacks

    stopping = callbacks.StopTrainingOnMaxEpisodes(1)
    assert "f(agent, metrics)" in refusal_of(lambda: quick().learn(9, callback=stopping))
    saving = callbacks.CallbackList([callbacks.CheckpointCallback(70, "a")])
    assert "save_every=70 * n_envs" in refusal_of(lambda: quick().learn(9, saving))
    evaluating = [print, callbacks.EvalCallback(Counter())]
    refusal = refusal_of(lambda: quick().learn(9, callback=evaluating))
    assert "eval_every=10000 * n_envs, eval_episodes=5" in refusal


def off_policy_refusal(agent_type, *args, **kwargs):
    with pytest.raises(ValueError, match=r"'s way\. ") as error:
        agent_type(*args or ["Pendulum-v1"], **kwargs)
    advice, _, drop_in = str(error.value).partition(" To keep an SB3 script")
    assert "RL Zoo's" in advice or drop_in.endswith(f"import {agent_type.__name__}")
    return advice


@pytest.mark.parametrize(
    ("agent_type", "given", "replacement"),
    [
        (
            SAC,
            {"policy_kwargs": {"net_arch": {"pi": [8], "qf": [4]}, "n_critics": 2}},
            "Use SAC(env, net_arch={'pi': [8], 'qf': [4]}).",
        ),
        (
            SAC,
            {"policy_kwargs": {"log_std_init": -3, "n_critics": 1}},
            "there is no setting for log_std_init=-3, n_critics=1",
        ),
        (TD3, {"n_critics": 1}, "always have two critics"),
        (DQN, {"replay_buffer_class": list}, "one kind of replay buffer"),
        (DQN, {"optimize_memory_usage": True}, "A lower buffer_size"),
        (SAC, {"use_sde": True}, "use action_noise='ornstein-uhlenbeck 0.5'"),
        (DQN, {"use_sde": True}, "Leave it out"),
        (TD3, {"noise_type": "normal", "noise_std": 0.2}, "Use action_noise='normal 0.2'"),
        (TD3, {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}, "'ornstein-uhlenbeck 0.5'"),
    ],
)
def test_the_off_policy_habits_get_their_replacement(agent_type, given, replacement):
    assert replacement in off_policy_refusal(agent_type, **given)


def test_an_off_policy_call_with_a_policy_gets_its_replacement():
    assert "Use SAC('Pendulum-v1')" in off_policy_refusal(SAC, "MlpPolicy", "Pendulum-v1")
    assert "Use PPO(env, lstm" in off_policy_refusal(SAC, "MlpLstmPolicy", Counter())


@pytest.mark.slow
@pytest.mark.extras
def test_sb3s_noise_gets_the_text_that_replaces_it():
    import numpy as np
    from stable_baselines3.common import noise

    normal = noise.NormalActionNoise(np.zeros(2), np.full(2, 0.1, np.float32))
    for each in (normal, noise.VectorizedActionNoise(normal, 2)):
        assert off_policy_refusal(TD3, action_noise=each).endswith("action_noise='normal 0.1'.")
    correlated = noise.OrnsteinUhlenbeckActionNoise(np.zeros(2), np.array([0.25, 0.75]), theta=1)
    assert off_policy_refusal(SAC, action_noise=correlated).endswith(
        "Use action_noise='ornstein-uhlenbeck 0.5'; it has a mean of 0, and one sigma for all "
        "dimensions; theta and dt are always SB3's defaults."
    )
