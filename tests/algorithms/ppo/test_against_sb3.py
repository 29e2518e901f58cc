"""From the same weights and the same rollout, each learner does what SB3's PPO does."""

import copy
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from learners import batch_of
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv
from toys import Sampled, state_of

from paceline import PPO
from paceline.algorithms.ppo.backends import make_learner
from paceline.algorithms.ppo.gae import advantages
from paceline.envs.stepping.transitions import RUNNING, TERMINATED, TRUNCATED

# Some cases have a short last minibatch on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")

LEARNERS = ["fused", "torch"]
ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "silu": torch.nn.SiLU}
VECTOR = spaces.Box(-2, 2, (5,))
IMAGE = spaces.Box(0, 255, (3, 38, 45), np.uint8)
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "continuous": spaces.Box(-1, 1, (2,)),
    "multi": spaces.MultiDiscrete([2, 5]),
}
SHUFFLE_SEED = 0


class Rewarding(Sampled):
    """Its reward depends on both the observation and the action."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        first = spaces.flatten(self.observation_space, observation).astype(float)[0]
        return observation, float(np.tanh(first) * np.sum(action) + 1), *rest


def policy_for(observations):
    if isinstance(observations, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if observations.dtype == np.uint8 else "MlpPolicy"


def sb3_parameters(model):
    """Return SB3's parameters under our names."""
    policy = model.policy
    named = {"log_std": getattr(policy, "log_std", torch.zeros(0))}
    networks = {
        "actor": [*policy.mlp_extractor.policy_net[::2], policy.action_net],
        "critic": [*policy.mlp_extractor.value_net[::2], policy.value_net],
    }
    for network, layers in networks.items():
        for index, layer in enumerate(layers):
            named |= dict(layer.named_parameters(f"{network}.{index}"))
    cnns = [each for each in policy.features_extractor.modules() if isinstance(each, NatureCNN)]
    for number, cnn in enumerate(cnns):
        layers = {f"convolutions.{i}": each for i, each in enumerate(cnn.cnn[:-1:2])}
        for name, layer in {**layers, "linear": cnn.linear[0]}.items():
            named |= dict(layer.named_parameters(f"encoders.0.images.{number}.{name}"))
    return named


class Sb3Update(NamedTuple):
    """An update that SB3 has made, with what one of our learners needs to repeat it."""

    model: stable_baselines3.PPO
    env: gym.Env
    settings: dict
    weights_before: dict


def update_with_sb3(
    actions,
    observations=VECTOR,
    net_arch=(64, 64),
    activation="tanh",
    threads=1,
    n_envs=10,
    **settings,
):
    """`n_steps` is the whole rollout, which SB3 collects much sooner from several environments."""
    settings = {"n_steps": 150, "batch_size": 64, "n_epochs": 3, "ent_coef": 0.02, **settings}
    env = Rewarding(observations, ACTIONS[actions])
    model = stable_baselines3.PPO(
        policy_for(observations),
        DummyVecEnv([lambda: copy.deepcopy(env)] * n_envs),
        policy_kwargs={
            "net_arch": net_arch if isinstance(net_arch, dict) else list(net_arch),
            "activation_fn": ACTIVATIONS[activation],
            "log_std_init": -0.3,
        },
        seed=3,
        device="cpu",
        **{**settings, "n_steps": settings["n_steps"] // n_envs},
    )
    model.train = lambda: None  # So `learn` only collects a rollout.
    model.learn(settings["n_steps"])
    del model.train

    parameters = sb3_parameters(model)
    with torch.no_grad():  # Move away from the collecting policy, so that both clippings apply.
        for each in parameters.values():
            fan_in = each[0].numel() if each.ndim > 1 else max(1, len(each))
            each += 0.25 * torch.randn_like(each) / math.sqrt(fan_in)
    weights = {name: each.detach().numpy().copy() for name, each in parameters.items()}

    model.set_logger(configure(None, []))
    np.random.seed(SHUFFLE_SEED)  # noqa: NPY002
    model.train()
    settings |= {"net_arch": net_arch, "activation": activation, "threads": threads}
    return Sb3Update(model, env, settings, weights)


@pytest.fixture(scope="module")
def sb3(request):
    """SB3's update for one case. The tests of both learners share it."""
    return update_with_sb3(**request.param)


def repeat_update(sb3, learner):
    """Return our learner's update from the weights and the rollout that SB3 had."""
    agent = PPO(sb3.env, recipe="sb3", learner=learner, device="cpu", seed=0, **sb3.settings)
    resolved = agent._session.resolved
    policy = replace(state_of(agent).policy, weights=copy.deepcopy(sb3.weights_before))
    buffer = sb3.model.rollout_buffer  # Training has flattened it to one row for each sample.
    size = sb3.settings["n_steps"]
    vectors, pixels = policy.plan.observations.flatten(buffer.observations, (size,))
    columns = (buffer.returns, buffer.values, buffer.advantages, buffer.log_probs)
    batch = batch_of(
        vectors,
        *(each[:, 0].copy() for each in columns),
        buffer.actions.astype(np.float32),
        np.ones((size, sum(policy.spec.categorical_sizes)), bool),
        pixels=pixels,
    )
    ours = make_learner(policy, None, resolved.settings, resolved.compute, print)
    scheduled = resolved.settings.schedule()(1.0)
    same_shuffles = np.random.RandomState(SHUFFLE_SEED)
    return ours.update(batch, scheduled, same_shuffles, lambda _: math.inf)


def assert_same_update(update, model):
    logged = model.logger.name_to_value
    expected = {
        "policy_loss": logged["train/policy_gradient_loss"],
        "value_loss": logged["train/value_loss"],
        "entropy": -logged["train/entropy_loss"],
        "approx_kl": logged["train/approx_kl"],
        "clip_fraction": logged["train/clip_fraction"],
    }
    losses = {name: update.losses[name] for name in expected}
    assert losses == pytest.approx(expected, rel=2e-5, abs=1e-6)
    for name, theirs in sb3_parameters(model).items():
        np.testing.assert_allclose(
            update.weights[name], theirs.detach(), atol=2e-6, rtol=0, err_msg=name
        )
        if theirs.numel():
            adam = model.policy.optimizer.state[theirs]
            assert update.adam.steps == adam["step"]
            np.testing.assert_allclose(
                update.adam.first_moments[name], adam["exp_avg"], atol=1e-6, rtol=1e-4
            )
            np.testing.assert_allclose(
                update.adam.second_moments[name], adam["exp_avg_sq"], atol=1e-9, rtol=1e-3
            )


def combinations(**options):
    """Return a dict for each way of choosing one value of every option."""
    choices = itertools.product(*options.values())
    return [dict(zip(options, choice, strict=True)) for choice in choices]


def for_each_case(cases, **common):
    """Run a test with SB3's update for each of `cases`, which also get the `common` settings."""
    parameters = [pytest.param(common | case, id=str(case)) for case in cases]
    return pytest.mark.parametrize("sb3", parameters, indirect=True)


@pytest.mark.parametrize("learner", LEARNERS)
@for_each_case(
    combinations(actions=ACTIONS, clip_range_vf=[None, 0.1]),
    clip_range=0.1,
    batch_size=150,
    n_epochs=1,
    max_grad_norm=1e9,
)
def test_the_gradient_of_one_step(sb3, learner):
    update = repeat_update(sb3, learner)
    assert 0 < update.losses["clip_fraction"] < 1
    for name, theirs in sb3_parameters(sb3.model).items():
        if theirs.numel():  # After one step, Adam's first moment is a tenth of the gradient.
            ours = 10 * update.adam.first_moments[name]
            np.testing.assert_allclose(
                ours, theirs.grad, atol=1e-5 * theirs.grad.abs().max(), rtol=1e-5
            )


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
@for_each_case(combinations(actions=ACTIONS, clip_range_vf=[None, 0.1], activation=ACTIVATIONS))
def test_losses_and_weights_after_nine_steps(sb3, learner):
    update = repeat_update(sb3, learner)
    assert update.adam.steps == 9
    assert_same_update(update, sb3.model)


OTHER_SETTINGS = [
    {"net_arch": ()},
    {"net_arch": (1,)},
    {"net_arch": (7, 33, 2, 19)},
    {"net_arch": {"pi": [10], "vf": [40, 8, 21]}},
    {"net_arch": (256, 256), "threads": 2},
    {"normalize_advantage": False},
    {"batch_size": 149},  # The last minibatch holds one sample.
    {"n_steps": 700, "batch_size": 600},  # The fused learner takes this minibatch in parts.
    {"vf_coef": 0.1, "max_grad_norm": 100.0, "learning_rate": 1e-3},
]


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
@for_each_case(
    {"actions": actions, **settings}
    for actions, settings in itertools.product(["discrete", "continuous"], OTHER_SETTINGS)
)
def test_other_shapes_and_settings(sb3, learner):
    assert_same_update(repeat_update(sb3, learner), sb3.model)


@pytest.mark.parametrize("learner", LEARNERS)
@for_each_case([{"target_kl": 0.01}], actions="discrete", learning_rate=2e-3, n_epochs=30)
def test_target_kl_stops_at_the_same_minibatch(sb3, learner):
    update = repeat_update(sb3, learner)
    assert 0 < update.adam.steps < 90
    assert_same_update(update, sb3.model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observations", "net_arch"),
    [(IMAGE, ()), (spaces.Dict(a=IMAGE, b=IMAGE, c=VECTOR), (64, 64))],
    ids=["CnnPolicy", "MultiInputPolicy"],
)
def test_losses_and_weights_with_images(observations, net_arch):
    sb3 = update_with_sb3(
        "discrete", observations, net_arch, n_envs=1, learning_rate=1e-5, n_epochs=1
    )
    assert_same_update(repeat_update(sb3, "torch"), sb3.model)


@given(st.integers(1, 40), st.integers(1, 4), st.floats(0, 1), st.floats(0, 1), st.integers(0, 999))
def test_advantages_agree_with_sb3s_buffer(rows, n_envs, gamma, gae_lambda, seed):
    rng = np.random.default_rng(seed)
    rewards, final_values = rng.normal(size=(2, rows, n_envs))
    values = rng.standard_normal((rows + 1, n_envs), np.float32)
    outcomes = rng.choice([RUNNING, TERMINATED, TRUNCATED], (rows, n_envs), p=[0.7, 0.15, 0.15])
    bootstrap = np.where(outcomes == TRUNCATED, final_values, 0)

    space = spaces.Discrete(2)
    buffer = RolloutBuffer(rows, space, space, "cpu", gae_lambda, gamma, n_envs)
    buffer.rewards[:] = rewards + gamma * bootstrap
    buffer.values[:] = values[:-1]
    buffer.episode_starts[1:] = outcomes[:-1] != RUNNING
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), outcomes[-1] != RUNNING)

    next_values = np.where(outcomes == RUNNING, values[1:], bootstrap)
    ours = advantages(rewards, values[:-1], next_values, outcomes != RUNNING, gamma, gae_lambda)
    np.testing.assert_allclose(ours, buffer.advantages, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("observations", [IMAGE, spaces.Dict(a=IMAGE, b=VECTOR)], ids=policy_for)
def test_first_weights_for_images_have_sb3s_shapes_and_scale(observations):
    env = Sampled(observations, ACTIONS["discrete"])
    model = stable_baselines3.PPO(policy_for(observations), env, seed=0, device="cpu")
    theirs = sb3_parameters(model)
    ours = state_of(PPO(env, recipe="sb3", seed=0)).policy.weights
    assert ours.keys() == theirs.keys()
    for name, each in theirs.items():
        assert ours[name].shape == each.shape
        assert np.linalg.norm(ours[name]) == pytest.approx(each.norm().item(), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("ortho_init", [True, False])
def test_first_weights_have_sb3s_scale(ortho_init):
    options = {"ortho_init": ortho_init, "net_arch": [128, 128]}
    model = stable_baselines3.PPO(
        "MlpPolicy", "Acrobot-v1", policy_kwargs=options, seed=0, device="cpu"
    )
    ours = state_of(PPO("Acrobot-v1", seed=0, **options)).policy.weights
    tolerance = 1e-5 if ortho_init else 0.2
    for name, theirs in sb3_parameters(model).items():
        if theirs.ndim == 2:
            found = np.linalg.svd(ours[name], compute_uv=False)
            expected = np.linalg.svd(theirs.detach(), compute_uv=False)
            np.testing.assert_allclose(found, expected, atol=tolerance * expected.max())
        elif ortho_init:
            assert not ours[name].any()


def test_the_sb3_recipe_has_sb3s_defaults():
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
    assert policy.ortho_init == ours["ortho_init"]
    assert policy.log_std_init == ours["log_std_init"]
    assert policy.activation_fn is ACTIVATIONS[ours["activation"]]
    assert not ours["normalize_obs"]
    assert not ours["normalize_reward"]
