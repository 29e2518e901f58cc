"""The policies and the run folders that the release stored still act, resume and export."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import yaml
from release import support
from release.support import SAMPLES, assert_holds, contents, copy_sample, read_json, read_rows

from paceline import PPO
from paceline.report import report

EXPECTED = read_json(SAMPLES / "expected.json")
TOLERANCE = 1e-4  # Another CPU rounds float32 differently.
WITH_TORCH = [pytest.mark.extras, pytest.mark.slow]
RUNS = [
    "mlp",
    "masked",
    "dict",
    *(pytest.param(name, marks=WITH_TORCH) for name in ("image", "lstm", "own-encoder")),
]
POLICIES = [*RUNS, *(pytest.param(name, marks=WITH_TORCH) for name in support.BUILT_IN_ENCODERS)]


def assert_answers(name, agent, expected=None):
    expected = expected or EXPECTED["policies"][name]
    assert_holds(support.answers(name, agent), expected, tolerance=TOLERANCE)


def read_checkpoint(run):
    """Its tensors and its state, as the manual's page on file formats describes them."""
    path = run / "checkpoint.safetensors"
    with safetensors.safe_open(path, "numpy") as file:
        state = json.loads(file.metadata()["state"])
    return safetensors.numpy.load_file(path), state


def stored_settings(run):
    config = yaml.safe_load((run / "config.yaml").read_text())
    return {name: config[name] for name in support.read_interface("settings")["defaults"]}


def assert_resumed(run, original, steps):
    """Assert that `run` went on from the stored run `original`, up to `steps`."""
    old_rows = read_rows(original / "metrics.jsonl")
    rows = read_rows(run / "metrics.jsonl")
    assert rows[: len(old_rows)] == old_rows
    interval = old_rows[0]["steps"]
    assert [row["steps"] for row in rows] == list(range(interval, steps + 1, interval))
    assert [row["iteration"] for row in rows] == list(range(1, len(rows) + 1))

    old_episodes = read_rows(original / "episodes.jsonl")
    episodes = read_rows(run / "episodes.jsonl")
    assert episodes[: len(old_episodes)] == old_episodes
    assert rows[-1]["episodes"] == len(episodes) > len(old_episodes)
    assert rows[-1]["mean_return"] == pytest.approx(np.mean([each["return"] for each in episodes]))

    old_tensors, old_state = read_checkpoint(original)
    tensors, state = read_checkpoint(run)
    minibatches = old_state["adam_steps"] * steps // old_state["steps"]
    assert state["adam_steps"] == minibatches
    assert tensors.keys() >= old_tensors.keys()
    # Each of Adam's steps keeps 99.9% of its second moments, and adds to them.
    kept = 0.999 ** (minibatches - old_state["adam_steps"]) - TOLERANCE
    for name, old in old_tensors.items():
        if name.startswith("adam.v."):
            assert (tensors[name] >= kept * old).all(), name
        elif name.endswith(".count"):
            assert tensors[name] > old, name

    old_account = read_json(original / "profile.json")
    account = report(run).to_dict()
    assert (account["steps"], account["spans"]["minibatch"]["count"]) == (steps, minibatches)
    assert account["phases"]["update"]["count"] == len(rows)
    assert account["wall_s"] > old_account["wall_s"]
    assert read_json(run / "status.json")["state"] == "finished"


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_gives_the_actions_and_values_that_it_gave(name):
    agent = support.load(name, support.policy_path(name))
    assert_answers(name, agent)
    agent.save("again.safetensors")
    assert_answers(name, support.load(name, "again.safetensors"))


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_opens_as_a_policy(name):
    run = SAMPLES / "runs" / name
    agent = support.load(name, run / "checkpoint.safetensors")
    assert_answers(name, agent)
    assert agent.steps == read_rows(run / "metrics.jsonl")[-1]["steps"]


@pytest.mark.parametrize("file", EXPECTED["more_policies"])
def test_the_best_and_the_numbered_policies(file):
    assert_answers("mlp", PPO.load(SAMPLES / "runs/mlp" / file), EXPECTED["more_policies"][file])


def test_a_run_keeps_its_settings():
    run = SAMPLES / "runs/mlp"
    assert_holds(PPO.load(run).settings, stored_settings(run))
    assert_holds(PPO(config=run / "config.yaml").settings, stored_settings(run))


def test_eval_plays_in_the_stored_environment(cli):
    code, output, errors = cli("eval", SAMPLES / "runs/mlp", "--episodes", 1, "--json")
    assert code == 0, errors
    assert json.loads(output)["mean_length"] == 20
    assert PPO.load(SAMPLES / "runs/masked").evaluate(5).mean_length == 3


def test_an_interrupted_run_is_resumed_by_the_command_that_was_printed(cli):
    original = SAMPLES / "runs/mlp"
    run = copy_sample("runs/mlp")
    code, _, errors = cli("train", "--out", run, "--resume")
    assert code == 0, errors
    assert_resumed(run, original, 256)
    assert_holds(stored_settings(run), stored_settings(original))

    rows = read_rows(run / "metrics.jsonl")
    rates = [0.01 * (1 - row["steps"] / 256) for row in rows]
    assert [row["learning_rate"] for row in rows] == pytest.approx(rates)
    evaluations = [row for row in rows if "eval_mean_return" in row]
    assert [row["steps"] for row in evaluations] == [64, 128, 192, 256]
    best = max(evaluations, key=lambda row: row["eval_mean_return"])
    assert PPO.load(run / "best.safetensors").steps == best["steps"]
    assert len(list((run / "policies").iterdir())) == 4


@pytest.mark.parametrize("name", RUNS[1:])
def test_a_finished_run_gets_a_larger_total(cli, name):
    run = copy_sample(f"runs/{name}")
    code, _, errors = cli("train", "--out", run, "--resume", "--steps", 96, "--workers", 0)
    assert code == 0, errors
    assert_resumed(run, SAMPLES / "runs" / name, 96)


def test_learn_resumes_a_run():
    run = copy_sample("runs/mlp")
    agent = PPO("Pendulum-v1")
    result = agent.learn(192, out=run, resume=True, progress=False)
    assert result.steps == result.profile.steps == agent.steps == 192
    assert_resumed(run, SAMPLES / "runs/mlp", 192)


@pytest.mark.parametrize("learner", ["fused", pytest.param("torch", marks=WITH_TORCH)])
def test_resuming_starts_from_the_stored_weights_and_moments(learner):
    """Two more steps are too few for a minibatch, so no weight and no moment may change."""
    run = copy_sample("runs/mlp")
    before, _ = read_checkpoint(run)
    PPO("Pendulum-v1", learner=learner).learn(130, out=run, resume=True, progress=False)
    after, state = read_checkpoint(run)
    assert (state["steps"], state["adam_steps"]) == (130, 16)
    for name in before:
        if not name.startswith(("obs.", "return.")):
            np.testing.assert_array_equal(after[name], before[name], name)


def test_a_stored_run_is_never_overwritten(cli):
    run = copy_sample("runs/masked")
    before = contents(run)
    assert cli("train", "CartPole-v1", "--out", run)[0] == 2
    assert cli("train", "--out", run, "--resume", "--activation", "tanh")[0] == 2
    assert cli("train", "--out", run, "--resume")[0] == 0
    assert contents(run) == before


def test_a_stored_run_trains_on_in_a_new_folder():
    agent = PPO.load(SAMPLES / "runs/mlp", env="Pendulum-v1", learning_rate=1e-4)
    assert agent.learn(32, out="tuned", progress=False).steps == 160
    assert read_checkpoint(Path("tuned"))[1]["adam_steps"] == 20


def onnx_inputs(name, index):
    observation = support.OBSERVATIONS[name][index]
    if name == "dict":
        types = {"angles": np.float32, "gears": np.int64, "switches": np.float32}
        return {f"observation.{key}": np.array([observation[key]], types[key]) for key in types}
    if name == "masked":
        mask = np.array([support.MASKS[index]], bool)
        return {"observation": np.array([observation], np.int64), "action_mask": mask}
    return {"observation": np.array([observation], np.uint8 if name == "image" else np.float32)}


@pytest.mark.extras
@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlp", "masked", "dict", "image", "lstm"])
def test_an_exported_policy_gives_the_stored_actions(cli, name):
    import onnxruntime

    run = SAMPLES / "runs" / name
    assert cli("export", run, "policy.onnx")[0] == 0
    PPO.load(run).export(path="again.onnx")
    assert Path("again.onnx").read_bytes() == Path("policy.onnx").read_bytes()

    session = onnxruntime.InferenceSession("policy.onnx")
    state = np.zeros((1, 6), np.float32)
    for index, expected in enumerate(EXPECTED["policies"][name]):
        inputs = onnx_inputs(name, index)
        if name == "lstm":
            action, state = session.run(["action", "next_state"], {**inputs, "state": state})
        else:
            (action,) = session.run(["action"], inputs)
        assert_holds(action[0].tolist(), expected["action"], tolerance=TOLERANCE)
