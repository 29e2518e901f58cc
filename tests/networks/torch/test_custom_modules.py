"""The user's own `nn.Module` as the encoder."""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor
from torch import nn
from toys import Sampled, bits, quick, state_of, train

from paceline import PPO

SOURCE = """
from torch import nn

class Encoder(nn.Sequential):
    def __init__(self, observation_space):
        width = observation_space.shape[0]
        super().__init__(nn.Linear(width, 5), nn.BatchNorm1d(5), nn.Dropout(0.2))
"""


@pytest.fixture(autouse=True)
def seeded_modules():
    """The modules that these tests build draw their first weights from the global generator."""
    torch.manual_seed(0)


def test_an_extractor_written_for_sb3_works_unchanged():
    space = spaces.Dict(
        eye=spaces.Box(0, 255, (40, 36, 3), np.uint8),
        gear=spaces.Discrete(3),
        pose=spaces.Box(-1, 1, (2, 2)),
        knobs=spaces.MultiDiscrete([2, 3]),
        lamps=spaces.MultiBinary(2),
    )
    encoder = functools.partial(CombinedExtractor, cnn_output_dim=8)
    agent = quick(Sampled(space, spaces.Discrete(2)), encoder=encoder)
    before = bits(agent)
    train(agent, 32)
    assert state_of(agent).policy.weights["actor.0.weight"].shape == (8, 8 + 3 + 4 + 5 + 2)
    assert all(bits(agent)[name] != before[name] for name in before if "extractors" in name)


def test_an_instance_keeps_its_weights_is_not_changed_and_frozen_parts_stay():
    module = nn.Sequential(nn.Linear(4, 3).requires_grad_(False), nn.Linear(3, 3))
    module[0].unused = nn.Parameter(torch.ones(1))
    original = {name: each.numpy().tobytes() for name, each in module.state_dict().items()}
    agent = quick(encoder=module, shared="none")
    train(agent, 64)
    assert original == {name: each.numpy().tobytes() for name, each in module.state_dict().items()}
    learned = bits(agent)
    assert learned["encoders.1.module.0.weight"] == original["0.weight"]
    assert len({original["1.bias"], *(learned[f"encoders.{n}.module.1.bias"] for n in (0, 1))}) == 3


def test_a_backbone_that_a_function_returns_each_time_is_copied():
    backbone = nn.Linear(4, 3)
    original = backbone.bias.detach().clone()
    agent = quick(encoder=lambda: nn.Sequential(backbone, nn.Tanh()), shared="none")
    train(agent, 64)
    assert torch.equal(backbone.bias, original)
    assert len({bits(agent)[f"encoders.{n}.module.0.bias"] for n in (0, 1)}) == 2


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_scripted_module_learns():
    agent = quick(encoder=torch.jit.script(nn.Linear(4, 3)))
    before = bits(agent)["encoders.0.module.bias"]
    train(agent, 32)
    assert bits(agent)["encoders.0.module.bias"] != before


def test_batch_normalisation_survives_a_last_minibatch_of_one():
    agent = quick(encoder=nn.BatchNorm1d(4), n_steps=33)
    train(agent, 33)
    assert state_of(agent).policy.weights["encoders.0.module.num_batches_tracked"] == 2


@pytest.fixture
def encoder_file(monkeypatch):
    """The name of an encoder in a file of the user's, which is forgotten after the test."""
    Path("my_encoder.py").write_text(SOURCE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield "my_encoder.py:Encoder"
    del sys.modules["my_encoder"]


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_runs_seed_decides_a_modules_weights_and_dropout(encoder_file, workers):
    generator_before = torch.get_rng_state()
    first = quick(encoder=encoder_file)
    train(first, 64)
    with quick(encoder=encoder_file, workers=workers) as second:
        train(second, 64)
    assert bits(first) == bits(second)
    assert torch.equal(generator_before, torch.get_rng_state())
    # Only the four minibatches count, so acting does not run the module in training mode.
    assert state_of(second).policy.weights["encoders.0.module.1.num_batches_tracked"] == 4


def test_a_named_module_is_stored_and_resumed_but_never_imported_by_load(cli, encoder_file):
    agent = quick(encoder=encoder_file)
    train(agent, 64, out="run")
    observations = np.random.default_rng(0).normal(size=(50, 4))
    with pytest.raises(ValueError, match=r"imports nothing.*encoder="):
        PPO.load("run").predict(observations)
    loaded = PPO.load("run", encoder=sys.modules["my_encoder"].Encoder)
    assert (loaded.predict(observations)[0] == agent.predict(observations)[0]).all()
    assert cli("eval", "run", "--episodes", 1)[0] == 0
    assert cli("train", "--out", "run", "--resume", "--steps", 96)[0] == 0


def test_a_module_that_cannot_be_stored_must_be_passed_again_and_fit():
    train(quick(encoder=lambda: nn.LazyLinear(3)), 32, out="run")
    with pytest.raises(ValueError, match=r"could not be stored.*Pass it again"):
        train(PPO("CartPole-v1"), 64, out="run", resume=True)
    with pytest.raises(
        ValueError, match=r"weight was of shape \(3, 4\) and is now of shape \(5, 4\)"
    ):
        train(quick(encoder=nn.Linear(4, 5)), 64, out="run", resume=True)
    assert len(train(quick(encoder=nn.Linear(4, 3)), 64, out="run", resume=True)) == 1


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (
            nn.Unflatten(1, (2, 2)),
            r"Unflatten returned shape \(3, 2, 2\).*\(3, features\).*Flatten",
        ),
        (nn.Flatten(0), r"returned shape \(12,\) for 3 observations"),
        (nn.GRU(4, 2), "GRU returned tuple"),
        (lambda space: space, "not an nn.Module"),
        (nn.Linear, "needs in_features, out_features.*functools.partial"),
        ("absent.py:Encoder", "no file"),
    ],
)
def test_a_module_that_cannot_be_an_encoder_is_refused(encoder, message):
    with pytest.raises(ValueError, match=message):
        quick(encoder=encoder)


def test_an_error_in_the_module_is_raised_unchanged():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        quick(encoder=nn.Linear(9, 2))
