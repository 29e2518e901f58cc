"""`paceline convert`, and `python -m paceline.sb3`."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import paceline
from paceline.report import report
from paceline.viewer.catalogue import Catalogue

pytestmark = pytest.mark.slow


@pytest.fixture
def saved():
    venv = VecNormalize(make_vec_env("Pendulum-v1", seed=1))
    model = stable_baselines3.PPO("MlpPolicy", venv, n_steps=32, batch_size=32, n_epochs=1)
    model.learn(32).save("model")
    venv.save("statistics.pkl")
    return model


FROM_ZIP = ("--vecnormalize", "statistics.pkl", "--env", "Pendulum-v1")


@pytest.mark.extras
def test_a_converted_policy_evaluates_exports_and_goes_back(saved, cli):
    assert cli("convert", "model.zip", "policy.safetensors", *FROM_ZIP)[0] == 0
    assert json.loads(cli("eval", "policy.safetensors", "--episodes=1", "--json")[1])["episodes"]
    assert cli("export", "policy.safetensors", "policy.onnx")[0] == 0
    code, _, said = cli("convert", "policy.safetensors", "back.zip")
    assert (code, said) == (0, "Wrote back.zip and back-vecnormalize.pkl\n")
    with zipfile.ZipFile("back.zip") as archive:
        assert not any(b"paceline" in archive.read(name) for name in archive.namelist())
    venv = VecNormalize.load("back-vecnormalize.pkl", make_vec_env("Pendulum-v1"))
    back = stable_baselines3.PPO.load("back.zip", venv)
    raw = venv.observation_space.sample()
    expected = saved.predict(saved.env.normalize_obs(raw), deterministic=True)[0]
    assert back.predict(venv.normalize_obs(raw), deterministic=True)[0] == pytest.approx(expected)


def test_a_converted_run_folder_is_watched_and_resumed(saved, cli):
    assert cli("convert", "model.zip", "runs/old", *FROM_ZIP)[0] == 0
    assert [entry.key for entry in Catalogue(Path("runs")).entries()] == ["old"]
    assert report("runs/old").to_dict()["metrics"]["steps"] == 32
    assert cli("report", "runs/old")[0] == 0
    assert "already holds a run" in cli("convert", "model.zip", "runs/old", *FROM_ZIP)[2]
    assert cli("train", "--out", "runs/old", "--resume", "--steps", 96)[0] == 0
    assert paceline.load("runs/old").steps == 96


def test_every_other_command_names_convert_whatever_the_zips_name(saved, cli):
    shutil.copy("model.zip", "renamed.safetensors")
    for name in ("model.zip", "renamed.safetensors"):
        commands = [
            [each, name] for each in ("eval", "report", "watch", "train", "bench", "profile")
        ]
        commands += [["export", name, "x.onnx"], ["compare", name, name]]
        for command in [*commands, ["train", "CartPole-v1", "--config", name]]:
            code, _, error = cli(*command)
            assert (code, f"paceline convert {name}" in error) == (2, True), command
    for read in (paceline.load, paceline.PPO.load, report):
        with pytest.raises(ValueError, match="paceline convert"):
            read("model.zip")
    assert "paceline convert model.zip" in cli("eval", "model")[2]


def test_bad_input_is_explained_and_nothing_is_written(saved, cli):
    whole = Path("model.zip").read_bytes()
    Path("cut.zip").write_bytes(whole[: len(whole) // 2])
    Path("flipped.zip").write_bytes(whole[:200] + bytes(200) + whole[400:])
    Path("text.pkl").write_text("hello")
    before = set(Path().iterdir())
    for arguments, reason in [
        (("missing.zip", "p.safetensors"), "missing.zip"),
        (("cut.zip", "p.safetensors"), "is cut off"),
        (("flipped.zip", "p.safetensors"), "is damaged"),
        (("model.zip", "other.zip"), "not a name to convert"),
        (("model.zip", "model.zip"), "different files"),
        (("model.zip", "run"), "Give --env"),
        (("model.zip", "p.safetensors", "--vecnormalize=text.pkl"), "text.pkl is damaged"),
        (("model.zip", "p.safetensors", *FROM_ZIP[:3], "CartPole-v1"), "does not fit"),
    ]:
        code, _, error = cli("convert", *arguments)
        assert (code, reason in error) == (2, True), error
    assert set(Path().iterdir()) == before
    assert cli("convert", "model.zip", "p.safetensors", *FROM_ZIP[:2])[0] == 0
    assert "This policy names no environment" in cli("eval", "p.safetensors")[2]
    assert cli("convert", "model.zip", "run", *FROM_ZIP)[0] == 0
    assert "it has not trained here" in cli("report", "run")[1]


SCRIPT = """
import sys
import beside
assert "torch" not in sys.modules
import stable_baselines3.sac
from stable_baselines3 import PPO
from stable_baselines3.dqn.dqn import DQN

classes = (PPO, DQN, stable_baselines3.sac.SAC, stable_baselines3.TD3)
print(__name__, sys.argv[1:], {each.__module__.partition(".")[0] for each in classes})
sys.exit(7)
"""


@pytest.mark.parametrize("program", [["project/train.py"], ["-m", "train"]])
def test_a_script_runs_unchanged_with_the_drop_ins(program, spawn):
    Path("project").mkdir()
    Path("project/train.py").write_text(SCRIPT)
    Path("project/beside.py").touch()
    folder = "project" if "-m" in program else "."
    process = spawn("-m", "paceline.sb3", *program, "--help", "-m", cwd=folder)
    assert process.communicate()[0] == "__main__ ['--help', '-m'] {'paceline'}\n"
    assert process.returncode == 7


def test_a_missing_program_is_explained(spawn):
    processes = [spawn("-m", "paceline.sb3", *each) for each in (["no.py"], ["-m", "no.such"])]
    for process in processes:
        assert "Error: There is no" in process.communicate()[1]
        assert process.returncode == 2
