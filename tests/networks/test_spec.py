import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.base.errors import InputError
from paceline.networks import backends
from paceline.networks.compute import choose_compute
from paceline.networks.extractor import FeatureExtractor
from paceline.networks.spec import (
    CategoricalHead,
    GaussianHead,
    Head,
    Mlp,
    NetworkSpec,
    ValueHead,
)
from paceline.settings.common import Settings

HEADS = (CategoricalHead((2, 3)), GaussianHead(2, log_std_init=-0.5))
MLPS = {"actor": Mlp(4, (8,), HEADS, output_gain=0.01), "critic": Mlp(4, (), (ValueHead(),))}
EVERY_BACKEND = (backends.NUMPY, backends.FUSED, backends.TORCH, backends.ONNX)


def test_the_shapes_follow_from_the_layers_and_the_heads():
    assert list(NetworkSpec(MLPS, "tanh").shapes.items()) == [
        ("actor.0.weight", (8, 4)),
        ("actor.0.bias", (8,)),
        ("actor.1.weight", (7, 8)),
        ("actor.1.bias", (7,)),
        ("log_std", (2,)),
        ("critic.0.weight", (1, 4)),
        ("critic.0.bias", (1,)),
    ]


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.booleans())
def test_the_first_weights_have_those_shapes_and_the_stated_scale(widths, is_orthogonal):
    n_inputs, *hidden = widths
    actor = Mlp(n_inputs, tuple(hidden), HEADS, output_gain=0.01)
    spec = NetworkSpec({"actor": actor}, "relu", is_orthogonal=is_orthogonal)
    weights = spec.initial_weights(np.random.default_rng(0))
    assert {name: weight.shape for name, weight in weights.items()} == spec.shapes
    assert spec.n_parameters == sum(weight.size for weight in weights.values())
    assert weights["log_std"].tolist() == [-0.5, -0.5]
    for layer in range(actor.n_layers):
        weight = weights[f"actor.{layer}.weight"]
        if is_orthogonal:
            gain = 0.01 if layer == len(hidden) else math.sqrt(2)
            np.testing.assert_allclose(np.linalg.svd(weight, compute_uv=False), gain, rtol=1e-5)
        else:
            assert 0 < np.abs(weight).max() <= 1 / math.sqrt(weight.shape[1])


def test_only_some_back_ends_run_a_feature_extractor():
    lstm = FeatureExtractor("auto", 256, lstm_size=8, shared="none", has_images=False)
    parts = [each.unsupported_part(NetworkSpec(MLPS, "tanh", lstm)) for each in EVERY_BACKEND]
    assert parts == ["an LSTM", "an LSTM", None, None]
    assert all(each.supports(NetworkSpec(MLPS, "tanh")) for each in EVERY_BACKEND)


@dataclass(frozen=True)
class BetaHead(Head):
    n_outputs = 2


def test_a_head_that_a_back_end_does_not_know_is_refused_by_name():
    spec = NetworkSpec({"actor": Mlp(4, (8,), (BetaHead(),))}, "tanh")
    assert not any(each.supports(spec) for each in EVERY_BACKEND)
    with pytest.raises(InputError, match="cannot run a network with a BetaHead"):
        choose_compute(spec, Settings(), batch_size=64)
