"""Profiling paceline's own training."""

import pytest

from paceline import PPO, SAC, profile, span
from paceline.timing.data.evidence import Training


def test_training_keeps_its_own_account_and_its_result():
    def train():
        agent = PPO("CartPole-v1", n_steps=128, seed=0)
        return agent.learn(512, callback=span("mine")(lambda *_: None), progress=False)

    unprofiled = train()
    with profile() as account:
        result = train()
    assert (account.steps, account.phases["update"].count) == (512, 4)
    assert "paceline" in account.processes[0].libraries
    assert account.spans["mine"].count == result.profile.spans["mine"].count == 4
    assert result.mean_return == unprofiled.mean_return


@pytest.mark.slow
def test_the_train_command_with_workers(spawn, finish):
    train = ["train", "CartPole-v1", "--steps=512", "--n-envs=2", "--n-steps=128", "--workers=2"]
    done = finish(
        spawn("-m", "paceline", "profile", "--out=out", "-m", "paceline", *train, "--seed=0")
    )
    steps = [lane["phases"]["env_step"]["count"] for lane in done.profile["lanes"]]
    assert (done.code, done.profile["steps"], sorted(steps)[-2:]) == (0, 512, [256, 256])
    assert done.profile["phases"]["update"]["count"] == 2


def test_off_policy_training_has_an_update_for_each_pause():
    agent = SAC(
        "Pendulum-v1", recipe="sb3", net_arch=[8], batch_size=8, train_freq=4, buffer_size=999
    )
    with profile() as account:
        result = agent.learn(200, progress=False)
    assert (account.steps, account.phases["update"].count) == (200, 25)
    assert account.processes[0].libraries.count("paceline") == 1
    expected = Training("sac", "sb3", 0.25, ["--env", "Pendulum-v1"])
    assert account.training == result.profile.training == expected


@pytest.mark.slow
def test_the_train_command_with_a_slow_environment_gets_advice_for_its_algorithm(spawn, finish):
    train = ["train", "toys:Slow", "--algo=dqn", "--steps=100", "--learning-starts=20"]
    done = finish(spawn("-m", "paceline", "profile", "--out=out", "-m", "paceline", *train))
    (finding,) = (each for each in done.profile["findings"] if each["id"] == "slow-env")
    assert finding["code"].endswith(' per step")')
    assert "PPO" not in str(done.profile["findings"])
    assert (done.output + done.errors).count("Finding slow-env") == 1


def test_evaluations_during_training_are_counted_apart():
    agent = PPO("Pendulum-v1", n_steps=64, eval_every=64, eval_episodes=1)
    with profile() as account:
        agent.learn(128, progress=False)
    assert (account.steps, account.evaluation_steps) == (128, 400)
    assert account.spans["evaluation"].count == 2


@pytest.mark.slow
@pytest.mark.extras
def test_sb3s_sac_is_not_pointed_to_the_drop_in_for_ppo():
    import stable_baselines3

    model = stable_baselines3.SAC(
        "MlpPolicy",
        "Pendulum-v1",
        batch_size=8,
        learning_starts=8,
        buffer_size=999,
        policy_kwargs={"net_arch": [8]},
    )
    with profile() as account:
        model.learn(40)
    assert account.training == Training("sac")
    assert not any("PPO" in (finding.code or "") for finding in account.findings)
