"""An exported policy gives the same actions in onnxruntime as `predict` does."""

import dataclasses
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import given
from space_strategies import any_space
from toys import Masked, Sampled, quick, state_of, train

from paceline import DQN, PPO, SAC, TD3
from paceline.runs.tensors import read_tensors, write_tensors

TYPES = {
    "tensor(float)": np.float32,
    "tensor(int64)": np.int64,
    "tensor(uint8)": np.uint8,
    "tensor(bool)": bool,
}
SAMPLES = Path(__file__).parents[2] / "samples/v1"


def by_name(name, value):
    """Flatten nested dicts and tuples to one dict, with the dotted names of the ONNX graph."""
    if not isinstance(value, dict | tuple):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    arrays = {}
    for key, each in items:
        arrays |= by_name(f"{name}.{key}", each)
    return arrays


def load_exported(file="policy.onnx"):
    session = onnxruntime.InferenceSession(file)
    types = {each.name: TYPES[each.type] for each in session.get_inputs()}

    def run(observations, **more):
        feed = by_name("observation", observations) | more
        assert feed.keys() == types.keys()
        results = session.run(None, {name: np.asarray(feed[name], types[name]) for name in feed})
        return dict(zip((each.name for each in session.get_outputs()), results, strict=True))

    return run


def with_large_weights(agent):
    """Give the agent weights that are large enough for its actions to differ and reach bounds."""
    rng = np.random.default_rng(0)
    state = state_of(agent)
    weights = dict(state.policy.weights)
    for name, each in weights.items():
        if each.dtype == np.float32 and not name.startswith("encoders.") and name != "log_std":
            weights[name] = each + rng.normal(0, 0.1, each.shape).astype(np.float32)
    weights[f"actor.{state.policy.spec.actor.n_layers - 1}.weight"] *= 10
    policy = dataclasses.replace(state.policy, weights=weights)
    agent._session.state = dataclasses.replace(state, policy=policy)
    return agent


def samples(space, count, seed=0):
    batch = batch_space(space, count)
    batch.seed(seed)
    return batch.sample()


def assert_same(results, actions):
    expected = by_name("action", actions)
    assert list(results) == list(expected)
    for name, each in expected.items():
        assert results[name].shape == each.shape
        np.testing.assert_allclose(results[name], each, rtol=1e-4, atol=1e-4)


def export_and_compare(agent, space):
    agent.export("policy.onnx")
    run = load_exported()
    for count in (1, 16):
        observations = samples(space, count)
        results = run(observations)
        assert_same(results, agent.predict(observations)[0])
    return results


@pytest.mark.slow
@given(any_space, any_space)
def test_any_observation_and_action_space(observation_space, action_space):
    agent = quick(Sampled(observation_space, action_space), normalize_obs=True)
    train(agent, 32)
    export_and_compare(with_large_weights(agent), observation_space)


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu", "elu", "gelu"])
@pytest.mark.parametrize("network", [{"net_arch": [9, 5]}, {"net_arch": []}, {"shared": "all"}])
def test_observations_are_normalised_and_clipped_and_so_are_actions(activation, network):
    agent = quick("Pendulum-v1", activation=activation, **network)
    train(agent, 64)
    actions = export_and_compare(with_large_weights(agent), spaces.Box(-300, 300, (3,)))["action"]
    assert np.abs(actions).max() == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "encoder"),
    [
        ((4, 37, 43), "nature"),
        ((21, 26, 3), "simple"),
        ((4, 30, 24), "small"),
        ((2, 20, 23, 3), "impala"),
        ((20, 25), [[4, 3, 2, 1], [3, 2, 1]]),
    ],
)
@pytest.mark.parametrize("shared", ["none", "encoder"])
def test_each_image_layout_and_encoder(shape, encoder, shared):
    image = spaces.Box(0, 255, shape, np.uint8)
    space = spaces.Dict(a=image, b=spaces.Discrete(3), c=image) if shared == "none" else image
    env = Sampled(space, spaces.Box(-np.inf, np.inf, (3,)))
    agent = with_large_weights(quick(env, encoder=encoder, features_dim=16, shared=shared))
    assert export_and_compare(agent, space)["action"].std(axis=0).max() > 1e-3


@pytest.mark.parametrize("shared", ["none", "all"])
def test_an_lstm_carries_its_state(shared):
    space = spaces.Dict(
        eye=spaces.Box(0, 255, (20, 20, 1), np.uint8), speed=spaces.Box(-1, 1, (2,))
    )
    env = Sampled(space, spaces.Box(-np.inf, np.inf, (2,)))
    agent = with_large_weights(quick(env, lstm_hidden_size=5, features_dim=4, shared=shared))
    agent.export("policy.onnx")
    run = load_exported()
    ours = None
    theirs = np.zeros((3, 10))
    for step in range(8):
        observations = samples(space, 3, step)
        starts = np.arange(3) == step - 3
        actions, ours = agent.predict(observations, ours, starts)
        results = run(observations, state=theirs * ~starts[:, None])
        theirs = results.pop("next_state")
        assert_same(results, actions)
    assert np.abs(theirs).min() > 0


def test_a_policy_that_trained_with_masks_takes_one(cli):
    train(quick(Masked()), 64, out="run")
    assert cli("export", "run", "policy.onnx")[0] == 0
    masks = np.eye(4, dtype=bool) | np.eye(4, k=-1, dtype=bool)
    observations = np.ones((4, 1))
    actions, _ = PPO.load("run").predict(observations, action_masks=masks)
    assert_same(load_exported()(observations, action_mask=masks), actions)
    assert len(set(actions)) > 1


@pytest.mark.slow
def test_the_users_own_encoder(capfd):
    import torch
    from torch import nn

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.eye = nn.Sequential(
                nn.Conv2d(3, 2, 5, 4), nn.BatchNorm2d(2), nn.GELU(), nn.Flatten()
            )
            self.rest = nn.Sequential(nn.Linear(5, 4), nn.Dropout(), nn.LayerNorm(4))

        def forward(self, seen):
            rest = torch.cat([seen["gear"], seen["speed"]], 1)
            return torch.cat([self.eye(seen["eye"]), self.rest(rest)], 1)

    eye = spaces.Box(0, 255, (20, 24, 3), np.uint8)
    speed = spaces.Box(-5, 5, (2,))
    space = spaces.Dict(eye=eye, gear=spaces.Discrete(3), speed=speed)
    agent = quick(Sampled(space, spaces.Box(-np.inf, np.inf, (2,))), encoder=Encoder)
    train(agent, 64)
    assert export_and_compare(with_large_weights(agent), space)["action"].std(axis=0).min() > 1e-3
    assert __file__.encode() not in Path("policy.onnx").read_bytes()
    assert capfd.readouterr() == ("", "")


def test_keys_that_spell_the_same_name_stay_apart():
    box = spaces.Box(-1, 1, (1,))
    quick(Sampled(spaces.Dict({"a": spaces.Dict(b=box), "a.b": box}), box)).export("policy.onnx")
    names = [each.name for each in onnx.load("policy.onnx").graph.input]
    assert names == ["observation.a.b", "observation.a.b_"]


EXPORT_WITHOUT_PYTORCH = """
import sys
sys.modules["torch"] = None
from paceline.cli.app import main
main(["export", sys.argv[1], "new/mlp.onnx"])
main(["export", sys.argv[2], "new/lstm.onnx"])
"""


@pytest.mark.slow
def test_the_command_needs_no_pytorch(spawn):
    policies = (SAMPLES / "run", SAMPLES / "image_lstm.safetensors")
    _, errors = spawn("-c", EXPORT_WITHOUT_PYTORCH, *policies).communicate(timeout=120)
    assert errors == "Wrote new/mlp.onnx\nWrote new/lstm.onnx\n"
    for name in ("new/mlp.onnx", "new/lstm.onnx"):
        model = onnx.load(name)
        assert model.ir_version == 8
        assert model.opset_import[0].version == 18


def test_bad_input_is_refused_in_one_line_and_writes_nothing(cli):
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
        assert code == 2
        assert errors.count("\n") == 1
        assert message in errors
    assert {each.name for each in Path().iterdir()} == {"misfit", "lacking"}


@pytest.mark.parametrize("agent_type", [SAC, TD3])
@pytest.mark.parametrize(
    "action_space",
    [
        spaces.Box(np.float32([[-1, 100], [0, -7]]), np.float32([[3, 101], [0, -2]])),
        spaces.Box(-2, 5, (), np.float64),
        spaces.Box(-3, 40, (3,), np.int16),
        spaces.Dict(arm=spaces.Box(0, 1, (2,)), wheel=spaces.Box(-9, -5, (1,))),
    ],
    ids=["uneven", "scalar", "integer", "dict"],
)
def test_a_squashed_action_is_stretched_to_its_bounds(agent_type, action_space):
    space = spaces.Dict(gear=spaces.Discrete(3), speed=spaces.Box(-1, 1, (4,)))
    agent = agent_type(Sampled(space, action_space), net_arch={"pi": [8], "qf": [99]}, seed=1)
    results = export_and_compare(with_large_weights(agent), space)
    assert all(len(np.unique(each)) > 2 for each in results.values())
    shapes = [each.dims for each in onnx.load("policy.onnx").graph.initializer]
    assert not any(99 in shape for shape in shapes), "A critic is in the model."


def test_dqn_takes_the_best_legal_action_from_its_start():
    space = spaces.Box(-1, 1, (4,))
    agent = with_large_weights(DQN(Sampled(space, spaces.Discrete(5, start=-2)), seed=1))
    assert len(np.unique(export_and_compare(agent, space)["action"])) > 1
    agent._session.state = dataclasses.replace(state_of(agent), is_masked=True)
    agent.export("policy.onnx")
    observations = samples(space, 50)
    masks = np.random.default_rng(0).permuted(np.tile([1, 1, 0, 0, 0], (50, 1)), axis=1)
    results = load_exported()(observations, action_mask=masks)
    assert_same(results, agent.predict(observations, action_masks=masks)[0])
    assert masks[np.arange(50), results["action"] + 2].all()
