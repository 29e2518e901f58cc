"""Both learners against autograd, in what SB3 lacks: masks, mixed heads and CleanRL's clipping."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from learners import batch_of, mlp_learner, mlp_policy, mlp_spec

from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues

LEARNERS = ["fused", pytest.param("torch", marks=pytest.mark.slow)]
hidden_sizes = st.lists(st.integers(1, 70), max_size=3)
ACTIVATIONS = {
    name: getattr(torch.nn.functional, name) for name in ("tanh", "relu", "silu", "elu", "gelu")
}


def reference_loss(spec, weights, batch, scheduled, settings):
    """Return PPO's loss in float64, its parts by name, and the actions' log-probabilities."""

    def forward(network):
        x = torch.tensor(batch.inputs, dtype=torch.float64)
        for layer in range(spec.mlps[network].n_layers):
            if layer > 0:
                x = ACTIVATIONS[spec.activation](x)
            x = x @ weights[f"{network}.{layer}.weight"].T + weights[f"{network}.{layer}.bias"]
        return x

    _, returns, old_values, advantages, old_log_probs, actions, masks = map(torch.tensor, batch[:7])
    *logits, means = forward("actor").split([*spec.categorical_sizes, spec.n_gaussian], 1)
    gaussian = torch.distributions.Normal(means, weights["log_std"].exp())
    log_prob = gaussian.log_prob(actions[:, len(logits) :]).sum(1)
    entropy = gaussian.entropy().sum(1)
    for head, mask in enumerate(masks.split(spec.categorical_sizes, 1) if logits else ()):
        categorical = torch.distributions.Categorical(logits=logits[head].masked_fill(~mask, -1e9))
        log_prob = log_prob + categorical.log_prob(actions[:, head])
        entropy = entropy + categorical.entropy()
    ratio = (log_prob - old_log_probs).exp()
    clipped_ratio = ratio.clamp(1 - scheduled.clip_range, 1 + scheduled.clip_range)
    values = forward("critic")[:, 0]
    clipped = old_values + (values - old_values).clamp(
        -scheduled.clip_range_vf, scheduled.clip_range_vf
    )
    losses = {
        "policy_loss": -torch.min(advantages * ratio, advantages * clipped_ratio).mean(),
        "value_loss": torch.max((values - returns) ** 2, (clipped - returns) ** 2).mean(),
        "entropy": entropy.mean(),
    }
    total = (
        losses["policy_loss"]
        - scheduled.ent_coef * losses["entropy"]
        + settings.vf_coef * losses["value_loss"]
    )
    return total, losses, log_prob


@pytest.mark.parametrize("kind", LEARNERS)
@given(
    inputs=st.integers(1, 20),
    pi=hidden_sizes,
    vf=hidden_sizes,
    activation=st.sampled_from(list(ACTIVATIONS)),
    heads=st.lists(st.integers(1, 6), max_size=3),
    n_gaussian=st.integers(0, 4),
    size=st.integers(1, 300),
    seed=st.integers(0, 1000),
)
def test_any_network_has_the_gradient_that_autograd_finds(
    kind, inputs, pi, vf, activation, heads, n_gaussian, size, seed
):
    if not heads:
        n_gaussian += 1  # A policy has at least one action.
    spec = mlp_spec(inputs, pi, vf, activation, heads, n_gaussian)
    settings = PPOSettings(
        batch_size=size,
        n_epochs=1,
        max_grad_norm=math.inf,
        normalize_advantage=False,
        vf_clip_loss="max",
    )
    rng = np.random.default_rng(seed)
    scheduled = ScheduledValues(1e-3, 0.2, 0.3, 0.1)
    weights = spec.initial_weights(rng)
    weights["log_std"] += rng.uniform(-0.5, 0.5, n_gaussian).astype(np.float32)
    choices = rng.integers(0, heads, (size, len(heads)))
    masks = rng.random((size, sum(heads))) < 0.6
    # The option that was chosen must be legal.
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
    log_probs = reference_loss(spec, tensors, batch, scheduled, settings)[2].detach().numpy()
    batch = batch._replace(log_probs=(log_probs + rng.normal(0, 0.2, size)).astype(np.float32))
    total, losses, _ = reference_loss(spec, tensors, batch, scheduled, settings)
    total.backward()

    learner = mlp_learner(kind, spec, weights, settings)
    plain_values = mlp_policy(spec, weights).forward("critic", batch.inputs)[:, 0]
    np.testing.assert_allclose(learner.values(batch.inputs), plain_values, atol=3e-6)
    update = learner.update(batch, scheduled, rng, lambda _: math.inf)
    for name, loss in losses.items():
        assert update.losses[name] == pytest.approx(loss.item(), rel=1e-5, abs=1e-5)
    # After one step, Adam's first moment is a tenth of the gradient.
    for name, tensor in tensors.items():
        np.testing.assert_allclose(
            10 * update.adam.first_moments[name], tensor.grad, atol=2e-5, rtol=1e-4
        )


@pytest.mark.parametrize("kind", LEARNERS)
def test_moments_of_dead_units_reach_zero_and_are_never_denormal(kind):
    spec = mlp_spec(1, (), (), "relu", (2,), 0)
    settings = PPOSettings(batch_size=1, n_epochs=900)
    rng = np.random.default_rng(0)
    learner = mlp_learner(kind, spec, spec.initial_weights(rng), settings)
    ones = np.ones((1, 1), np.float32)
    alive = batch_of(ones, *np.ones((4, 1), np.float32), ones, np.ones((1, 2), bool))
    for batch in (alive, alive._replace(inputs=0 * ones)):
        update = learner.update(
            batch, ScheduledValues(1e-9, 0.2, None, 0.0), rng, lambda _: math.inf
        )
    assert update.adam.first_moments["critic.0.bias"].all()
    assert not update.adam.first_moments["critic.0.weight"].any()
