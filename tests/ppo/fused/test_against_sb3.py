"""From the same weights and the same rollout, the fused learner does what SB3's PPO does."""

import math

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import configure
from toys import Sampled, state_of

from paceline import PPO
from paceline.ppo.fused.learner import FusedLearner
from paceline.ppo.protocols import Batch
from paceline.settings.schedules import schedule_of

ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "silu": torch.nn.SiLU}
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "continuous": spaces.Box(-1, 1, (2,)),
    "multi": spaces.MultiDiscrete([2, 5]),
}


class Rewarding(Sampled):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(observation[0] * np.sum(action) + 1), *rest


def sb3_parameters(model):
    """SB3's parameters under our names."""
    policy, named = model.policy, {}
    networks = {
        "actor": [*policy.mlp_extractor.policy_net[::2], policy.action_net],
        "critic": [*policy.mlp_extractor.value_net[::2], policy.value_net],
    }
    for network, layers in networks.items():
        for index, layer in enumerate(layers):
            named |= {
                f"{network}.{index}.weight": layer.weight,
                f"{network}.{index}.bias": layer.bias,
            }
    return {**named, "log_std": getattr(policy, "log_std", torch.zeros(0))}


class SameShuffle:
    """Gives our learner the permutations that SB3 draws from NumPy's global generator."""

    def __init__(self):
        np.random.seed(0)  # noqa: NPY002
        self.permutation = np.random.RandomState(0).permutation


def train_both(kind, *, net_arch=(64, 64), activation="tanh", threads=1, **settings):
    settings = {"n_steps": 150, "batch_size": 64, "n_epochs": 3, "ent_coef": 0.02, **settings}
    env = Rewarding(spaces.Box(-2, 2, (5,)), ACTIONS[kind])
    arch = net_arch if isinstance(net_arch, dict) else list(net_arch)
    policy_kwargs = {
        "net_arch": arch,
        "activation_fn": ACTIVATIONS[activation],
        "log_std_init": -0.3,
    }
    model = stable_baselines3.PPO(
        "MlpPolicy", env, policy_kwargs=policy_kwargs, seed=3, device="cpu", **settings
    )
    model.train = lambda: None
    model.learn(settings["n_steps"])
    del model.train
    model.set_logger(configure(None, []))
    parameters = sb3_parameters(model)
    with torch.no_grad():  # Move off the collecting policy, so that both kinds of clipping bite.
        for each in parameters.values():
            each += 0.25 * torch.randn_like(each) / math.sqrt(max(1, each.shape[-1]))

    agent = PPO(env, recipe="sb3", net_arch=net_arch, activation=activation, **settings)
    architecture, ours = state_of(agent).policy.architecture, agent._session.setup.settings
    weights = {name: each.detach().numpy().copy() for name, each in parameters.items()}
    learner = FusedLearner(architecture, weights, None, ours, threads)
    buffer, size = model.rollout_buffer, settings["n_steps"]
    columns = (buffer.returns, buffer.values, buffer.advantages, buffer.log_probs)
    batch = Batch(
        buffer.observations[:, 0].copy(),
        *(each[:, 0].copy() for each in columns),
        buffer.actions[:, 0].astype(np.float32),
        np.ones((size, sum(architecture.heads)), bool),
    )
    update = learner.update(batch, schedule_of(ours)(1.0), SameShuffle(), lambda _: math.inf)
    model.train()
    return update, model


def assert_same_update(update, model):
    logged = model.logger.name_to_value
    expected = {
        "policy_loss": logged["train/policy_gradient_loss"],
        "value_loss": logged["train/value_loss"],
        "entropy": -logged["train/entropy_loss"],
        "approx_kl": logged["train/approx_kl"],
        "clip_fraction": logged["train/clip_fraction"],
    }
    assert {name: update.losses[name] for name in expected} == pytest.approx(
        expected, rel=2e-5, abs=1e-6
    )
    for name, theirs in sb3_parameters(model).items():
        np.testing.assert_allclose(
            update.weights[name], theirs.detach(), atol=2e-6, rtol=0, err_msg=name
        )
        if adam := model.policy.optimizer.state.get(theirs):
            assert update.adam.steps == adam["step"]
            np.testing.assert_allclose(
                update.adam.first_moments[name], adam["exp_avg"], atol=1e-6, rtol=1e-4
            )
            np.testing.assert_allclose(
                update.adam.second_moments[name], adam["exp_avg_sq"], atol=1e-9, rtol=1e-3
            )


@pytest.mark.parametrize("clip_range_vf", [None, 0.1])
@pytest.mark.parametrize("kind", ACTIONS)
def test_gradients(kind, clip_range_vf):
    one_step = {"batch_size": 150, "n_epochs": 1, "max_grad_norm": 1e9}
    update, model = train_both(kind, clip_range_vf=clip_range_vf, clip_range=0.1, **one_step)
    assert 0 < update.losses["clip_fraction"] < 1
    for name, theirs in sb3_parameters(model).items():
        if theirs.numel():  # After one step, Adam's first moment is a tenth of the gradient.
            ours = 10 * update.adam.first_moments[name]
            np.testing.assert_allclose(
                ours, theirs.grad, atol=1e-5 * theirs.grad.abs().max(), rtol=1e-5
            )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("clip_range_vf", [None, 0.1])
@pytest.mark.parametrize("kind", ACTIONS)
def test_losses_and_weights_after_nine_steps(kind, clip_range_vf, activation):
    update, model = train_both(kind, clip_range_vf=clip_range_vf, activation=activation)
    assert update.adam.steps == 9
    assert_same_update(update, model)


@pytest.mark.parametrize(
    "settings",
    [
        {"net_arch": ()},
        {"net_arch": (1,)},
        {"net_arch": (7, 33, 2, 19)},
        {"net_arch": {"pi": [10], "vf": [40, 8, 21]}},
        {"net_arch": (256, 256), "threads": 2},
        {"normalize_advantage": False},
        {"batch_size": 149},  # The last minibatch holds one sample.
        {"n_steps": 700, "batch_size": 600},  # More than one chunk.
        {"vf_coef": 0.1, "max_grad_norm": 100.0, "learning_rate": 1e-3},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["discrete", "continuous"])
def test_other_shapes_and_settings(kind, settings):
    assert_same_update(*train_both(kind, **settings))


def test_target_kl_stops_at_the_same_minibatch():
    update, model = train_both("discrete", target_kl=0.03, learning_rate=2e-3, n_epochs=30)
    assert 0 < update.adam.steps < 90
    assert_same_update(update, model)


def test_the_sb3_recipe_is_sb3s_defaults():
    model = stable_baselines3.PPO("MlpPolicy", gym.make("Pendulum-v1"), device="cpu")
    ours = PPO("Pendulum-v1", recipe="sb3").settings
    shared = [
        name
        for name in ours
        if hasattr(model, name) and name not in ("seed", "device", "lr_schedule")
    ]
    theirs = {name: getattr(model, name) for name in shared} | {"clip_range": model.clip_range(1)}
    assert len(shared) >= 14
    assert {name: ours[name] for name in shared} == theirs
    policy = model.policy
    assert policy.net_arch == {"pi": ours["net_arch"], "vf": ours["net_arch"]}
    assert (policy.ortho_init, policy.log_std_init) == (ours["ortho_init"], ours["log_std_init"])
    assert policy.activation_fn is ACTIVATIONS[ours["activation"]]
    assert not ours["normalize_obs"]
    assert not ours["normalize_reward"]


@pytest.mark.parametrize("ortho_init", [True, False])
def test_first_weights_have_sb3s_scale(ortho_init):
    options = {"ortho_init": ortho_init, "net_arch": [128, 128]}
    model = stable_baselines3.PPO(
        "MlpPolicy", "Acrobot-v1", policy_kwargs=options, seed=0, device="cpu"
    )
    ours = state_of(PPO("Acrobot-v1", seed=0, **options)).policy.weights
    for name, theirs in sb3_parameters(model).items():
        if theirs.ndim == 2:
            spectra = [
                np.linalg.svd(each, compute_uv=False) for each in (ours[name], theirs.detach())
            ]
            np.testing.assert_allclose(*spectra, atol=(1e-5 if ortho_init else 0.2) * spectra[1][0])
        elif ortho_init:
            assert not ours[name].any()
