"""From the same weights and the same rollout, each learner does what SB3's PPO does."""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from learners import LEARNERS, batch_of
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import NatureCNN
from toys import Sampled, state_of

from paceline import PPO
from paceline.ppo.learners import make_learner
from paceline.settings.schedules import schedule_of

ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "silu": torch.nn.SiLU}
VECTOR, IMAGE = spaces.Box(-2, 2, (5,)), spaces.Box(0, 255, (3, 38, 45), np.uint8)
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "continuous": spaces.Box(-1, 1, (2,)),
    "multi": spaces.MultiDiscrete([2, 5]),
}


class Rewarding(Sampled):
    def step(self, action):
        observation, _, *rest = super().step(action)
        first = spaces.flatten(self.observation_space, observation).astype(float)[0]
        return observation, float(np.tanh(first) * np.sum(action) + 1), *rest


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
    extractor = policy.features_extractor
    cnns = [each for each in extractor.modules() if isinstance(each, NatureCNN)]
    for number, cnn in enumerate(cnns):
        layers = {f"convolutions.{i}": each for i, each in enumerate(cnn.cnn[:-1:2])}
        for name, layer in {**layers, "linear": cnn.linear[0]}.items():
            named |= dict(layer.named_parameters(f"encoders.0.images.{number}.{name}"))
    return {**named, "log_std": getattr(policy, "log_std", torch.zeros(0))}


class SameShuffle:
    """Gives our learner the permutations that SB3 draws from NumPy's global generator."""

    def __init__(self):
        np.random.seed(0)  # noqa: NPY002
        self.permutation = np.random.RandomState(0).permutation


def train_both(
    learner,
    kind,
    *,
    observations=VECTOR,
    net_arch=(64, 64),
    activation="tanh",
    threads=1,
    **settings,
):
    settings = {"n_steps": 150, "batch_size": 64, "n_epochs": 3, "ent_coef": 0.02, **settings}
    env = Rewarding(observations, ACTIONS[kind])
    arch = net_arch if isinstance(net_arch, dict) else list(net_arch)
    policy_kwargs = {
        "net_arch": arch,
        "activation_fn": ACTIVATIONS[activation],
        "log_std_init": -0.3,
    }
    model = stable_baselines3.PPO(
        policy_for(observations), env, policy_kwargs=policy_kwargs, seed=3, device="cpu", **settings
    )
    model.train = lambda: None
    model.learn(settings["n_steps"])
    del model.train
    model.set_logger(configure(None, []))
    parameters = sb3_parameters(model)
    with torch.no_grad():  # Move off the collecting policy, so that both kinds of clipping bite.
        for each in parameters.values():
            fan_in = each[0].numel() if each.ndim > 1 else max(1, len(each))
            each += 0.25 * torch.randn_like(each) / math.sqrt(fan_in)

    network = {"net_arch": net_arch, "activation": activation, "learner": learner, "device": "cpu"}
    agent = PPO(env, recipe="sb3", threads=threads, **network, **settings)
    state, setup = state_of(agent), agent._session.setup
    weights = {name: each.detach().numpy().copy() for name, each in parameters.items()}
    state = replace(state, policy=replace(state.policy, weights=weights))
    buffer, size = model.rollout_buffer, settings["n_steps"]
    seen = buffer.observations
    seen = {key: seen[key][:, 0] for key in seen} if isinstance(seen, dict) else seen[:, 0]
    vectors, pixels = state.policy.plan.observations.flatten(seen, (size,))
    columns = (buffer.returns, buffer.values, buffer.advantages, buffer.log_probs)
    batch = batch_of(
        vectors,
        *(each[:, 0].copy() for each in columns),
        buffer.actions[:, 0].astype(np.float32),
        np.ones((size, sum(state.policy.architecture.heads)), bool),
        pixels=pixels,
    )
    ours, rates = (
        make_learner(state, setup.settings, setup.compute, print),
        schedule_of(setup.settings),
    )
    update = ours.update(batch, rates(1.0), SameShuffle(), lambda _: math.inf)
    model.train()
    return update, model


def policy_for(observations):
    if isinstance(observations, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if observations.dtype == np.uint8 else "MlpPolicy"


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
@pytest.mark.parametrize("learner", LEARNERS)
def test_gradients(learner, kind, clip_range_vf):
    one_step = {"batch_size": 150, "n_epochs": 1, "max_grad_norm": 1e9}
    update, model = train_both(
        learner, kind, clip_range_vf=clip_range_vf, clip_range=0.1, **one_step
    )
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
@pytest.mark.parametrize("learner", LEARNERS)
def test_losses_and_weights_after_nine_steps(learner, kind, clip_range_vf, activation):
    update, model = train_both(learner, kind, clip_range_vf=clip_range_vf, activation=activation)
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
@pytest.mark.parametrize("learner", LEARNERS)
def test_other_shapes_and_settings(learner, kind, settings):
    assert_same_update(*train_both(learner, kind, **settings))


@pytest.mark.parametrize("learner", LEARNERS)
def test_target_kl_stops_at_the_same_minibatch(learner):
    update, model = train_both(learner, "discrete", target_kl=0.01, learning_rate=2e-3, n_epochs=30)
    assert 0 < update.adam.steps < 90
    assert_same_update(update, model)


@pytest.mark.parametrize(
    ("observations", "net_arch"),
    [(IMAGE, ()), (spaces.Dict(a=IMAGE, b=IMAGE, c=VECTOR), (64, 64))],
    ids=["CnnPolicy", "MultiInputPolicy"],
)
def test_images(observations, net_arch):
    options = {"observations": observations, "net_arch": net_arch, "learning_rate": 1e-5}
    assert_same_update(*train_both("torch", "discrete", n_epochs=1, **options))


@pytest.mark.parametrize("observations", [IMAGE, spaces.Dict(a=IMAGE, b=VECTOR)], ids=policy_for)
def test_first_weights_for_images_have_sb3s_shapes_and_scale(observations):
    env = Sampled(observations, ACTIONS["discrete"])
    theirs = sb3_parameters(stable_baselines3.PPO(policy_for(observations), env, device="cpu"))
    ours = state_of(PPO(env, recipe="sb3")).policy.weights
    assert {name: each.shape for name, each in ours.items()} == {
        name: each.shape for name, each in theirs.items()
    }
    for name, each in theirs.items():
        assert np.linalg.norm(ours[name]) == pytest.approx(each.norm().item(), rel=1e-4)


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
