"""TensorBoard's own reader finds our numbers under SB3's tags."""

from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import quick, rows_in, train

from paceline import PPO


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(each.step, each.value) for each in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


@pytest.mark.slow
def test_tensorboard_gets_sb3s_tags_and_our_numbers(cli):
    import stable_baselines3

    sizes = {"n_steps": 256, "n_epochs": 1, "seed": 1}
    stable_baselines3.PPO("MlpPolicy", "Pendulum-v1", tensorboard_log="sb3", **sizes).learn(512)
    flags = ["--n-steps", 256, "--n-epochs", 1, "--steps", 512, "--out", "run", "--tensorboard"]
    assert cli("train", "Pendulum-v1", "--seed", 1, *flags)[0] == 0
    ours, rows = scalars("run/tensorboard"), rows_in("run")
    assert set(scalars("sb3/PPO_1")) - set(ours) == {"train/loss"}
    for tag, key, sign in (
        ("rollout/ep_rew_mean", "mean_return", 1),
        ("train/entropy_loss", "entropy", -1),
    ):
        assert ours[tag] == [(row["steps"], pytest.approx(sign * row[key])) for row in rows]


def test_tensorboard_shows_no_step_twice_after_a_resume():
    train(quick(), 64, out="run", tensorboard=True)
    checkpoint = Path("run/checkpoint.safetensors").read_bytes()
    train(quick(), 160, out="run", tensorboard=True, resume=True)
    Path("run/checkpoint.safetensors").write_bytes(checkpoint)

    def add_metrics(_agent, row):
        row.update(mine=2.5, words="text")

    quick().learn(128, out="run", tensorboard=True, resume=True, callback=add_metrics)
    found = scalars("run/tensorboard")
    assert [step for step, _ in found["train/value_loss"]] == [32, 64, 96, 128]
    assert found["mine"] == [(96, 2.5), (128, 2.5)]
    with pytest.raises(ValueError, match="tensorboard=True needs out="):
        PPO("CartPole-v1").learn(1, tensorboard=True)
