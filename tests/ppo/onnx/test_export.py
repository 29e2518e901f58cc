"""onnxruntime gives the actions of `predict`."""

import dataclasses
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import given
from space_strategies import any_space
from torch import nn
from toys import Masked, Sampled, quick, state_of, train

from paceline import PPO
from paceline.runs.tensors import read_tensors, write_tensors

TYPES = {"float": np.float32, "int64": np.int64, "uint8": np.uint8, "bool": bool}
SAMPLES = Path(__file__).parents[2] / "samples/v1"


def by_name(name, value):
    if not isinstance(value, dict | tuple):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, each in items for k, v in by_name(f"{name}.{key}", each).items()}


def runner(file="policy.onnx"):
    session = onnxruntime.InferenceSession(file)
    types = {each.name: TYPES[each.type[7:-1]] for each in session.get_inputs()}

    def run(observations, **more):
        feed = by_name("observation", observations) | more
        assert feed.keys() == types.keys()
        results = session.run(None, {name: np.asarray(feed[name], types[name]) for name in feed})
        return dict(zip((each.name for each in session.get_outputs()), results, strict=True))

    return run


def shaken(agent):
    """With weights large enough for the actions to differ, and to reach their bounds."""
    rng, state = np.random.default_rng(0), state_of(agent)
    weights = {
        name: each + rng.normal(0, 0.1, each.shape).astype(np.float32)
        if each.dtype == np.float32 and not name.startswith("encoders.") and name != "log_std"
        else each
        for name, each in state.policy.weights.items()
    }
    last = f"actor.{len(state.policy.architecture.actor) - 2}.weight"
    policy = dataclasses.replace(state.policy, weights=weights | {last: 10 * weights[last]})
    agent._session.state = dataclasses.replace(state, policy=policy)
    return agent


def samples(space, count, seed=0):
    (batch := batch_space(space, count)).seed(seed)
    return batch.sample()


def assert_same(results, actions):
    expected = by_name("action", actions)
    assert list(results) == list(expected)
    for name, each in expected.items():
        assert results[name].shape == each.shape
        np.testing.assert_allclose(results[name], each, rtol=1e-4, atol=1e-4)


def check(agent, space):
    agent.export("policy.onnx")
    run = runner()
    for count in (1, 16):
        observations = samples(space, count)
        assert_same(results := run(observations), agent.predict(observations)[0])
    return results


@given(any_space, any_space)
def test_any_spaces(observation_space, action_space):
    agent = quick(Sampled(observation_space, action_space), normalize_obs=True)
    train(agent, 32)
    check(shaken(agent), observation_space)


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu"])
@pytest.mark.parametrize("network", [{"net_arch": [9, 5]}, {"net_arch": []}, {"shared": "all"}])
def test_observations_are_normalised_and_clipped_and_so_are_actions(activation, network):
    agent = quick("Pendulum-v1", activation=activation, **network)
    train(agent, 64)
    actions = check(shaken(agent), spaces.Box(-300, 300, (3,)))["action"]
    assert np.abs(actions).max() == 2


@pytest.mark.parametrize(
    ("shape", "encoder"),
    [
        ((4, 37, 43), "nature"),
        ((21, 26, 3), "simple"),
        ((2, 20, 23, 3), "impala"),
        ((20, 25), [[4, 3, 2, 1], [3, 2, 1]]),
    ],
)
@pytest.mark.parametrize("shared", ["none", "encoder"])
def test_images(shape, encoder, shared):
    image = spaces.Box(0, 255, shape, np.uint8)
    space = spaces.Dict(a=image, b=spaces.Discrete(3), c=image) if shared == "none" else image
    env = Sampled(space, spaces.Box(-np.inf, np.inf, (3,)))
    agent = shaken(quick(env, encoder=encoder, features_dim=16, shared=shared))
    assert check(agent, space)["action"].std(axis=0).max() > 1e-3


@pytest.mark.parametrize("shared", ["none", "all"])
def test_an_lstm_carries_its_state(shared):
    space = spaces.Dict(
        eye=spaces.Box(0, 255, (20, 20, 1), np.uint8), speed=spaces.Box(-1, 1, (2,))
    )
    env = Sampled(space, spaces.Box(-np.inf, np.inf, (2,)))
    agent = shaken(quick(env, lstm_hidden_size=5, features_dim=4, shared=shared))
    agent.export("policy.onnx")
    run, ours, theirs = runner(), None, np.zeros((3, 10))
    for step in range(8):
        observations, starts = samples(space, 3, step), np.arange(3) == step - 3
        actions, ours = agent.predict(observations, ours, starts)
        results = run(observations, state=theirs * ~starts[:, None])
        theirs = results.pop("next_state")
        assert_same(results, actions)
    assert np.abs(theirs).min() > 0


def test_a_policy_that_trained_with_masks_takes_one(cli):
    train(quick(Masked()), 64, out="run")
    assert cli("export", "run", "policy.onnx")[0] == 0
    masks, observations = np.eye(4, dtype=bool) | np.eye(4, k=-1, dtype=bool), np.ones((4, 1))
    actions, _ = PPO.load("run").predict(observations, action_masks=masks)
    assert_same(runner()(observations, action_mask=masks), actions)
    assert len(set(actions)) > 1


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.eye = nn.Sequential(nn.Conv2d(3, 2, 5, 4), nn.BatchNorm2d(2), nn.GELU(), nn.Flatten())
        self.rest = nn.Sequential(nn.Linear(5, 4), nn.Dropout(), nn.LayerNorm(4))

    def forward(self, seen):
        rest = torch.cat([seen["gear"], seen["speed"]], 1)
        return torch.cat([self.eye(seen["eye"]), self.rest(rest)], 1)


def test_the_users_own_encoder(capfd):
    eye, speed = spaces.Box(0, 255, (20, 24, 3), np.uint8), spaces.Box(-5, 5, (2,))
    space = spaces.Dict(eye=eye, gear=spaces.Discrete(3), speed=speed)
    agent = quick(Sampled(space, spaces.Box(-np.inf, np.inf, (2,))), encoder=Encoder)
    train(agent, 64)
    assert check(shaken(agent), space)["action"].std(axis=0).min() > 1e-3
    assert __file__.encode() not in Path("policy.onnx").read_bytes()
    assert capfd.readouterr() == ("", "")


def test_keys_that_spell_the_same_name_stay_apart():
    box = spaces.Box(-1, 1, (1,))
    quick(Sampled(spaces.Dict({"a": spaces.Dict(b=box), "a.b": box}), box)).export("policy.onnx")
    names = [each.name for each in onnx.load("policy.onnx").graph.input]
    assert names == ["observation.a.b", "observation.a.b_"]


@pytest.mark.parametrize("file", ["run", "image_lstm.safetensors"])
def test_the_command_needs_no_pytorch(spawn, file):
    code = "import sys; sys.modules['torch'] = None; from paceline.cli.app import main; main()"
    _, errors = spawn("-c", code, "export", SAMPLES / file, "new/policy.onnx").communicate()
    assert errors == "Wrote new/policy.onnx\n"
    model = onnx.load("new/policy.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (8, 18)


def test_bad_input(cli):
    tensors, texts = read_tensors(SAMPLES / "image_lstm.safetensors")
    write_tensors(Path("misfit"), tensors | {"actor.0.weight": np.ones((9, 99), np.float32)}, texts)
    del tensors["lstms.0.bias_ih_l0"]
    write_tensors(Path("lacking"), tensors, texts)
    for run, file, message in [
        (SAMPLES / "run", "policy.safetensors", "ending in .onnx"),
        ("policy.onnx", SAMPLES / "run", "Name its run folder"),
        ("absent", "policy.onnx", "No such file"),
        ("misfit", "policy.onnx", "do not fit"),
        ("lacking", "policy.onnx", "bias_ih_l0 is absent"),
    ]:
        code, _, errors = cli("export", run, file)
        assert (code, errors.count("\n")) == (2, 1)
        assert message in errors
    assert {each.name for each in Path().iterdir()} == {"misfit", "lacking"}
