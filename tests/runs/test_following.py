"""What a reader needs to follow a run: its status, its curves, and TensorBoard's files."""

import json
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Faulty, quick, rows_in, train

from paceline import PPO, profile
from paceline.runs import metrics, status
from paceline.runs.curves import Curves


def state(folder="run"):
    return status.Watch(Path(folder)).status().state


def test_a_run_is_running_and_then_finished_stopped_or_failed():
    def interrupt(*_):
        raise KeyboardInterrupt

    during = []
    quick().learn(32, out="run", callback=lambda *_: during.append(state()))
    with pytest.raises(KeyboardInterrupt):
        quick().learn(64, out="stopped", callback=interrupt)
    with pytest.raises(ZeroDivisionError):
        quick(Faulty(lambda _: 1 / 0)).learn(64, out="failed")
    assert [*during, state(), state("stopped")] == ["running", "finished", "stopped"]
    failed = status.Watch(Path("failed")).status()
    assert (failed.state, failed.cause) == ("failed", "ZeroDivisionError: division by zero")


def test_someone_elses_status_file_is_left_alone():
    Path("status.json").write_text("mine")
    with pytest.raises(ValueError, match=r"status\.json is .* not paceline's"):
        quick().learn(32, out=".")
    quick().save("policy.safetensors")
    assert PPO.load("policy.safetensors").evaluate(1).episodes == 1
    assert Path("status.json").read_text() == "mine"


def test_a_profile_has_a_status_too():
    with profile(out="run"):
        assert state() == "running"
    assert state() == "finished"


@pytest.mark.parametrize("clock_ahead_s", [-3600, 0, 3600])
def test_another_hosts_run_lives_while_it_beats_whatever_its_clock(monkeypatch, clock_ahead_s):
    monkeypatch.setattr(status, "SILENCE_S", 0.3)
    file = Path("status.json")
    theirs = {"state": "running", "machine": "other", "pid": os.getpid(), "format_version": 1}
    file.write_text(json.dumps(theirs))
    watch = status.Watch(Path())

    def after_a_beat():
        os.utime(file, (time.time() + clock_ahead_s,) * 2)
        return watch.status().state

    assert after_a_beat() == ("dead" if clock_ahead_s < 0 else "running")
    time.sleep(0.02)
    assert after_a_beat() == "running"
    time.sleep(0.35)
    assert watch.status().state == "dead"


def test_the_trainer_beats_within_a_rollout_and_without_a_thread(monkeypatch):
    monkeypatch.setattr(status, "BEAT_S", 0)
    seen, before = [], threading.enumerate()

    class Slow(Faulty):
        def step(self, action):
            time.sleep(0.005)
            seen.append(Path("run/status.json").stat().st_mtime_ns)
            assert threading.enumerate() == before
            return super().step(action)

    train(quick(Slow(None, at=0)), 32, out="run", tensorboard=True)
    assert len(set(seen)) > 5


def test_thinned_curves_keep_their_extremes_and_rare_values_and_follow_a_rewind():
    path = Path("metrics.jsonl")
    curves = Curves(path, max_points=10)

    def append(steps, scale=1):
        for each in steps:
            rare = {"rare": each} if each % 40 == 3 else {}
            metrics.append_row(
                path,
                {
                    "steps": each,
                    "a": -5 if each == 50 else each * scale,
                    "b": None,
                    "c": "x",
                    **rare,
                },
            )

    assert (curves.read(), metrics.last_row(path)) == ({}, {})
    for start in range(0, 99, 33):
        append(range(start, start + 33))
        found = curves.read()
    np.testing.assert_equal(found, Curves(path, max_points=10).read())
    assert [value for *_, value in found["a"]] == [0, 31, -5, 63, 64, 95, 96, 98]
    assert (list(found), found["rare"][:, 2].tolist()) == (["a", "rare"], [3, 43, 83])
    metrics.rewind(path, 89)
    append(range(90, 120), scale=-1)
    with path.open("a") as file:
        file.write('{"steps": 120, "a"')
    assert [value for *_, value in curves.read()["a"]][-4:] == [89, -95, -96, -119]
    assert metrics.last_row(path)["a"] == -119


def scalars(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(each.step, each.value) for each in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def test_tensorboard_gets_sb3s_tags_and_our_numbers(cli):
    sizes = {"n_steps": 256, "n_epochs": 1}
    stable_baselines3.PPO("MlpPolicy", "Pendulum-v1", tensorboard_log="sb3", **sizes).learn(512)
    flags = ["--n-steps", 256, "--n-epochs", 1, "--steps", 512, "--out", "run", "--tensorboard"]
    assert cli("train", "Pendulum-v1", *flags)[0] == 0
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
    add = lambda _, row: row.update(mine=2.5, words="text")  # noqa: E731
    quick().learn(128, out="run", tensorboard=True, resume=True, callback=add)
    found = scalars("run/tensorboard")
    assert [step for step, _ in found["train/value_loss"]] == [32, 64, 96, 128]
    assert found["mine"] == [(96, 2.5), (128, 2.5)]
    with pytest.raises(ValueError, match="tensorboard=True needs out="):
        PPO("CartPole-v1").learn(1, tensorboard=True)
