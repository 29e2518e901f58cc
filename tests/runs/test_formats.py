"""Stored files: the samples of each format version can be read, and damaged files say so."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from toys import quick, rows_in, train

from paceline import PPO
from paceline.report import report
from paceline.runs.folder import RunFolder
from paceline.runs.tensors import read_tensors, write_tensors

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "v1/expected.json").read_text())


@pytest.fixture
def run():
    return Path(shutil.copytree(SAMPLES / "v1/run", "run"))


def test_version_1_run(run):
    action, _ = PPO.load(run).predict(EXPECTED["observation"])
    assert action == pytest.approx(EXPECTED["action"], abs=1e-6)
    summary = report(run).to_dict()
    assert (summary["steps"], summary["mean_return"]) == (256, EXPECTED["mean_return"])
    assert summary["spans"]["minibatch"]["count"] == 16
    assert PPO(config=run / "config.yaml").settings["net_arch"] == {"pi": [4], "vf": [3, 2]}
    assert len(train(PPO("Pendulum-v1"), 320, out=run, resume=True)) == 1
    assert [row["steps"] for row in rows_in(run)] == [64, 128, 192, 256, 320]
    assert report(run).to_dict()["spans"]["minibatch"]["count"] == 20
    episodes = (SAMPLES / "v1/run/episodes.jsonl").read_text()
    assert (run / "episodes.jsonl").read_text() == episodes
    returns = [json.loads(line)["return"] for line in episodes.splitlines()]
    assert np.mean(returns) == pytest.approx(EXPECTED["mean_return"])


def test_version_1_policy_with_nested_spaces():
    agent = PPO.load(SAMPLES / "v1/nested.safetensors")
    action, _ = agent.predict({"a": 2, "b": ([1, 0], 0.5)})
    assert [action["a"], *action["b"][0], float(action["b"][1])] == pytest.approx(
        EXPECTED["nested"]
    )


@pytest.mark.extras
@pytest.mark.slow
def test_version_1_policy_with_an_image_encoder_and_an_lstm():
    agent, state = PPO.load(SAMPLES / "v1/image_lstm.safetensors"), None
    for step, expected in enumerate(EXPECTED["image_lstm"]["actions"], 1):
        eye = (np.arange(20 * 24 * 3) * step % 256).astype(np.uint8).reshape(20, 24, 3)
        action, state = agent.predict({"eye": eye, "speed": [0.5, -0.5]}, state)
        assert action == pytest.approx(expected, abs=1e-6)
    assert state[0] == pytest.approx(EXPECTED["image_lstm"]["state"], abs=1e-6)


OPENERS = {
    "policy.safetensors": PPO.load,
    "checkpoint.safetensors": lambda run: train(PPO("Pendulum-v1"), 999, out=run, resume=True),
    "config.yaml": lambda run: train(PPO("Pendulum-v1"), 999, out=run, resume=True),
    "profile.json": report,
    "metrics.jsonl": report,
}


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.98])
@pytest.mark.parametrize("name", [name for name in OPENERS if name != "metrics.jsonl"])
def test_a_cut_off_file_says_so(run, name, share):
    os.truncate(run / name, int((run / name).stat().st_size * share))
    with pytest.raises(ValueError, match=rf"{name}.* (cut off|not valid|must hold)"):
        OPENERS[name](run)


@pytest.mark.parametrize("name", OPENERS)
def test_a_newer_file_says_so(run, name):
    data = (run / name).read_bytes()
    for between in (b'":"', b'":', b": "):
        data = data.replace(b"format_version%s1" % between, b"format_version%s7" % between)
    (run / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name} has format version 7, from a newer paceline"):
        OPENERS[name](run)


def test_only_the_last_row_of_the_metrics_may_be_incomplete(run):
    metrics = run / "metrics.jsonl"
    os.truncate(metrics, metrics.stat().st_size - 9)
    assert report(run).to_dict()["metrics"]["steps"] == 192
    metrics.write_bytes(b'{"steps": 1\n' + metrics.read_bytes())
    with pytest.raises(ValueError, match="line 1"):
        report(run)


def test_files_of_other_programs_and_weights_that_do_not_fit(run):
    safetensors.numpy.save_file({"x": np.zeros(1)}, "other")
    shutil.make_archive("sb3", "zip", run)
    tensors, texts = read_tensors(run / "policy.safetensors")
    write_tensors(Path("misfit"), {**tensors, "actor.0.bias": np.zeros(99, np.float32)}, texts)
    for path, message in [
        ("other", "did not write"),
        ("sb3.zip", "as SB3 saves"),
        ("misfit", r"actor\.0\.bias"),
        ("absent", "No such file"),
        (".", "such as run"),
    ]:
        with pytest.raises(ValueError, match=message):
            PPO.load(path)


@pytest.mark.parametrize("lstm_size", [None, pytest.param(4, marks=pytest.mark.extras)])
def test_a_checkpoint_that_lacks_one_of_adams_moments_is_damaged(lstm_size):
    train(quick(lstm_hidden_size=lstm_size), 32, out="run")
    checkpoint = Path("run/checkpoint.safetensors")
    tensors, texts = read_tensors(checkpoint)
    del tensors["adam.v.actor.0.bias"]
    write_tensors(checkpoint, tensors, texts)
    with pytest.raises(ValueError, match=r"damaged .*adam\.v\.actor\.0\.bias"):
        PPO.load("run", env="CartPole-v1")


def test_strided_arrays_are_saved_right_and_files_follow_the_umask():
    array = np.arange(6.0).reshape(2, 3).T
    write_tensors(Path("file"), {"x": array}, {})
    Path("plain").touch()
    assert (read_tensors(Path("file"))[0]["x"] == array).all()
    assert Path("file").stat().st_mode == Path("plain").stat().st_mode


def test_new_folders_are_distinct_and_names_stay_inside():
    paths = [RunFolder.create_under(Path("runs"), "../../a b/\x1b*").path for _ in range(3)]
    assert sorted(Path("runs").iterdir()) == sorted(paths)
    assert paths[0].name.startswith("a-b-2")


def test_an_environment_that_changes_the_working_folder_does_not_move_the_run(tmp_path):
    Path("elsewhere").mkdir()
    quick().learn(
        64, out="run", progress=False, callback=lambda *_: os.chdir(tmp_path / "elsewhere")
    )
    assert len(rows_in(tmp_path / "run")) == 2
