"""What SB3 has no oracle for, held to autograd: masks, mixed heads, CleanRL's clipping."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from learners import LEARNERS, batch_of, mlp_learner

from paceline.ppo.network import Architecture
from paceline.settings.schedules import Rates
from paceline.settings.schema import Settings

hidden = st.lists(st.integers(1, 70), max_size=3)
FUNCTIONS = {"tanh": torch.tanh, "relu": torch.relu, "silu": torch.nn.functional.silu}


def reference(architecture, weights, batch, rates, settings):
    """The loss in float64. Returns the log-probabilities too."""

    def forward(network):
        x = torch.tensor(batch.inputs, dtype=torch.float64)
        for layer in range(len(getattr(architecture, network)) - 1):
            x = FUNCTIONS[architecture.activation](x) if layer else x
            x = x @ weights[f"{network}.{layer}.weight"].T + weights[f"{network}.{layer}.bias"]
        return x

    _, returns, old_values, advantages, old_log_probs, actions, masks = map(torch.tensor, batch[:7])
    *logits, means = forward("actor").split([*architecture.heads, architecture.n_gaussian], 1)
    gaussian = torch.distributions.Normal(means, weights["log_std"].exp())
    log_prob, entropy = (
        gaussian.log_prob(actions[:, len(logits) :]).sum(1),
        gaussian.entropy().sum(1),
    )
    for head, mask in enumerate(masks.split(architecture.heads, 1) if logits else ()):
        categorical = torch.distributions.Categorical(logits=logits[head].masked_fill(~mask, -1e9))
        log_prob, entropy = (
            log_prob + categorical.log_prob(actions[:, head]),
            entropy + categorical.entropy(),
        )
    ratio = (log_prob - old_log_probs).exp()
    held = ratio.clamp(1 - rates.clip_range, 1 + rates.clip_range)
    values = forward("critic")[:, 0]
    clipped = old_values + (values - old_values).clamp(-rates.clip_range_vf, rates.clip_range_vf)
    losses = {
        "policy_loss": -torch.min(advantages * ratio, advantages * held).mean(),
        "value_loss": torch.max((values - returns) ** 2, (clipped - returns) ** 2).mean(),
        "entropy": entropy.mean(),
    }
    total = (
        losses["policy_loss"]
        - rates.ent_coef * losses["entropy"]
        + settings.vf_coef * losses["value_loss"]
    )
    return total, losses, log_prob


@pytest.mark.parametrize("kind", LEARNERS)
@given(
    inputs=st.integers(1, 20),
    pi=hidden,
    vf=hidden,
    activation=st.sampled_from(list(FUNCTIONS)),
    heads=st.lists(st.integers(1, 6), max_size=3),
    n_gaussian=st.integers(0, 4),
    size=st.integers(1, 300),
    seed=st.integers(0, 1000),
)
def test_any_network_has_autograds_gradient(
    kind, inputs, pi, vf, activation, heads, n_gaussian, size, seed
):
    n_gaussian = n_gaussian if heads else n_gaussian + 1
    architecture = Architecture(
        (inputs, *pi, sum(heads) + n_gaussian), (inputs, *vf, 1), activation, tuple(heads)
    )
    settings = Settings(
        batch_size=size,
        n_epochs=1,
        max_grad_norm=math.inf,
        normalize_advantage=False,
        vf_clip_loss="max",
        ortho_init=False,
    )
    rng, rates = np.random.default_rng(seed), Rates(1e-3, 0.2, 0.3, 0.1)
    weights = architecture.initial_weights(settings, rng)
    weights["log_std"] += rng.uniform(-0.5, 0.5, n_gaussian).astype(np.float32)
    choices, masks = (
        rng.integers(0, heads, (size, len(heads))),
        rng.random((size, sum(heads))) < 0.6,
    )
    np.put_along_axis(masks, choices + np.cumsum([0, *heads], dtype=int)[:-1], True, 1)
    actions = np.hstack([choices, rng.normal(size=(size, n_gaussian))]).astype(np.float32)
    batch = batch_of(
        rng.normal(size=(size, inputs)).astype(np.float32),
        *rng.normal(size=(4, size)).astype(np.float32),
        actions,
        masks,
    )
    tensors = {
        name: torch.tensor(each, dtype=torch.float64, requires_grad=True)
        for name, each in weights.items()
    }
    log_probs = reference(architecture, tensors, batch, rates, settings)[2].detach().numpy()
    batch = batch._replace(log_probs=(log_probs + rng.normal(0, 0.2, size)).astype(np.float32))
    total, losses, _ = reference(architecture, tensors, batch, rates, settings)
    total.backward()

    learner = mlp_learner(kind, architecture, weights, settings)
    plain_values = architecture.forward(weights, "critic", batch.inputs)[:, 0]
    np.testing.assert_allclose(learner.values(batch.inputs), plain_values, atol=3e-6)
    update = learner.update(batch, rates, rng, lambda _: math.inf)
    for name, loss in losses.items():
        assert update.losses[name] == pytest.approx(loss.item(), rel=1e-5, abs=1e-5)
    for name, tensor in tensors.items():
        np.testing.assert_allclose(
            10 * update.adam.first_moments[name], tensor.grad, atol=2e-5, rtol=1e-4
        )


@pytest.mark.parametrize("kind", LEARNERS)
def test_moments_of_dead_units_reach_zero_and_are_never_denormal(kind):
    architecture, settings = (
        Architecture((1, 2), (1, 1), "relu", (2,)),
        Settings(batch_size=1, n_epochs=900),
    )
    rng = np.random.default_rng(0)
    learner = mlp_learner(kind, architecture, architecture.initial_weights(settings, rng), settings)
    ones = np.ones((1, 1), np.float32)
    alive = batch_of(ones, *np.ones((4, 1), np.float32), ones, np.ones((1, 2), bool))
    for batch in (alive, alive._replace(inputs=0 * ones)):
        update = learner.update(batch, Rates(1e-9, 0.2, None, 0.0), rng, lambda _: math.inf)
    assert update.adam.first_moments["critic.0.bias"].all()
    assert not update.adam.first_moments["critic.0.weight"].any()
