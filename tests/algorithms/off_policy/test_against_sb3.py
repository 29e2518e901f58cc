"""From the same weights, batches and noise, SAC, TD3 and DQN learn what SB3's do.

SB3 runs in float64 here, since in float32 its log-probability is inaccurate near both clamps. Its
buffer is filled from the environment's own notes. What SB3 lacks is held to plain PyTorch.
"""

import inspect
import math

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from off_policy import NEVER, Diary, learned_arrays, set_weights, small, update_once
from stable_baselines3.common.logger import configure
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from toys import state_of, train

from paceline import DQN, SAC, TD3
from paceline.algorithms.dqn.settings import SCHEMA as DQN_SCHEMA
from paceline.algorithms.dqn.settings import DQNSettings
from paceline.networks.adam import AdamState
from paceline.training.state import TARGET_PREFIX

pytestmark = pytest.mark.slow

ACTIVATIONS = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU, "silu": torch.nn.SiLU}
STEPS = 150
UPDATES = 6
RATE = 1e-3
COMMON = {"learning_rate": RATE, "gamma": 0.9, "tau": 0.1, "buffer_size": 1000}


@pytest.fixture(autouse=True)
def float64_on_one_thread(monkeypatch):
    monkeypatch.setattr("stable_baselines3.common.policies.preprocess_obs", lambda x, *_, **__: x)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def box(size):
    return spaces.Box(-1, 1, (size,))


def filled_agent(algorithm, env, changes=(), **settings):
    """An agent with a filled buffer and no update yet. `changes` replaces some first weights."""
    agent = small(algorithm, env, learning_starts=NEVER, **{**COMMON, **settings})
    set_weights(agent, changes)
    agent.learn(STEPS, progress=False)
    return agent


def assert_close(name, ours, expected):
    """Adam's moments show the gradient's scale, which its steps hide."""
    expected = expected.detach().numpy()
    errors = np.abs(ours - expected)
    if name.startswith("adam."):
        assert errors.max() <= 1e-3 * np.abs(expected).max(), name
    else:
        # Where a gradient is nearly 0, Adam magnifies its rounding error, so a few may stray.
        assert (errors > 1e-6 * (1 + np.abs(expected))).sum() <= 0.02 * errors.size, name
        assert errors.max() < 0.3 * RATE, name


def joined(tensors):
    return torch.cat(list(tensors))


def sb3_parameters(model, suffix):
    """SB3's parameters under our names. It has two last layers where SAC's actor has one."""
    policy, networks = model.policy, {}
    if q_net := getattr(policy, "q_net" + suffix, None):
        networks["actor"] = linear_layers(q_net)
    if actor := getattr(policy, "actor" + suffix, None):
        networks["actor"] = linear_layers(actor)
        if hasattr(actor, "log_std"):
            networks["actor"][-2:] = [[actor.mu, actor.log_std]]
    if critic := getattr(policy, "critic" + suffix, None):
        networks["critic_1"], networks["critic_2"] = map(linear_layers, critic.q_networks)
    named = {
        f"{network}.{index}.{kind}": [getattr(part, kind) for part in parts]
        for network, layers in networks.items()
        for index, parts in enumerate(layers)
        for kind in ("weight", "bias")
    }
    if not suffix and getattr(model, "log_ent_coef", None) is not None:
        named["log_ent_coef"] = [model.log_ent_coef]
    return named


class Oracle:
    """SB3's agent, with the weights of ours and the same transitions."""

    def __init__(self, agent, env, net_arch, activation, **settings):
        self.model = model = getattr(stable_baselines3, type(agent).__name__)(
            "MlpPolicy",
            env,
            policy_kwargs={"net_arch": net_arch, "activation_fn": ACTIVATIONS[activation]},
            device="cpu",
            **{**COMMON, **settings},
        )
        model.policy.double()
        model.set_logger(configure(format_strings=[]))
        for step in env.steps:
            info = {"TimeLimit.truncated": step.truncated and not step.terminated}
            done = step.terminated or step.truncated
            model.replay_buffer.add(
                step.observation, step.next_observation, step.action, step.reward, done, [info]
            )
        self.weights = sb3_parameters(model, "")
        self.targets = sb3_parameters(model, "_target")
        for name, parts in (*self.weights.items(), *self.targets.items()):
            values = np.split(state_of(agent).policy.weights[name], len(parts))
            for part, value in zip(parts, values, strict=True):
                if name != "log_ent_coef":  # SB3 reads its first value from the setting.
                    part.data.copy_(torch.tensor(value))

    def update(self, draws):
        """Train on what our learner drew, and return the losses."""
        model, buffer = self.model, self.model.replay_buffer
        batch = buffer._get_samples(draws.rows)
        batch = type(batch)(*(None if each is None else each.double() for each in batch))
        noises = (torch.tensor(each).double() for each in draws[1:] if each is not None)
        model.logger.name_to_value.clear()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(buffer, "sample", lambda *_, **__: batch)
            patch.setattr(
                "torch.distributions.normal._standard_normal", lambda *_, **__: next(noises)
            )
            patch.setattr(torch.Tensor, "normal_", lambda _, mean, std: mean + std * next(noises))
            model.train(gradient_steps=1, batch_size=len(draws.rows))
        logged = model.logger.name_to_value.items()
        return {key.removeprefix("train/"): value for key, value in logged if key.endswith("loss")}

    def arrays(self):
        model = self.model
        owners = [getattr(model.policy, name, None) for name in ("actor", "critic")]
        optimizers = [getattr(each, "optimizer", None) for each in (model.policy, *owners)]
        states = {}
        for optimizer in filter(None, [*optimizers, getattr(model, "ent_coef_optimizer", None)]):
            states |= optimizer.state
        first, second = (
            {
                name: joined(states[part][key] for part in parts)
                for name, parts in self.weights.items()
            }
            for key in ("exp_avg", "exp_avg_sq")
        )
        return (
            {name: joined(parts) for name, parts in self.weights.items()}
            | {TARGET_PREFIX + name: joined(parts) for name, parts in self.targets.items()}
            | dict(AdamState(first, second, 0).to_arrays())
        )


def linear_layers(module):
    return [[each] for each in module.modules() if isinstance(each, torch.nn.Linear)]


def assert_same_losses(ours, expected):
    ours = {key: value for key, value in ours.items() if key.endswith("loss") and value is not None}
    assert ours == pytest.approx(expected, rel=1e-4, abs=1e-5)


def assert_learns_as_sb3(algorithm, env, changes=(), **settings):
    agent = filled_agent(algorithm, env, changes, **settings)
    oracle = Oracle(agent, env, **settings)
    for _ in range(UPDATES):
        losses, draws = update_once(agent)
        assert_same_losses(losses, oracle.update(draws))
    ours, expected = learned_arrays(agent), oracle.arrays()
    assert {name for name in ours if "log_ent_coef" not in name} <= set(expected)
    for name, array in expected.items():
        assert_close(name, ours[name], array)


SHAPES = pytest.mark.parametrize(
    ("n_inputs", "n_actions", "net_arch", "activation", "batch_size", "n_steps"),
    [
        (3, 1, [64, 64], "relu", 100, 1),
        (1, 2, [5], "tanh", 1, 1),
        (17, 7, [37, 19, 70], "silu", 33, 3),
        (4, 3, [], "relu", 300, 1),
        (33, 4, {"pi": [9], "qf": [21, 6]}, "tanh", 300, 5),
        (2, 5, {"pi": [18, 3], "qf": []}, "silu", 64, 2),
        (70, 6, [130, 97], "relu", 100, 1),
    ],
)


@SHAPES
@pytest.mark.parametrize("algorithm", [SAC, TD3, DQN])
def test_any_shape_learns_as_sb3_does(
    algorithm, n_inputs, n_actions, net_arch, activation, batch_size, n_steps
):
    actions = box(n_actions)
    if algorithm is DQN:
        actions = spaces.Discrete(n_actions + 1)
        net_arch = net_arch["pi"] if isinstance(net_arch, dict) else net_arch
    shape = {"net_arch": net_arch, "activation": activation, "batch_size": batch_size}
    assert_learns_as_sb3(algorithm, Diary(actions, n_inputs), n_steps=n_steps, **shape)


SHAPE = {"net_arch": [12, 7], "activation": "tanh", "batch_size": 33}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (SAC, {"ent_coef": 0.3}),
        (SAC, {"ent_coef": 0.0}),
        (SAC, {"ent_coef": "auto_0.05", "target_entropy": 4.0}),
        (SAC, {"tau": 1.0, "gamma": 1.0}),
        (TD3, {"policy_delay": 1}),
        (TD3, {"policy_delay": 3}),
        (TD3, {"target_policy_noise": 1.5, "target_noise_clip": 1.2}),
        (TD3, {"target_policy_noise": 0.0}),
        (DQN, {"max_grad_norm": 0.01}),
        (DQN, {"max_grad_norm": math.inf}),
    ],
)
def test_each_setting_means_what_it_does_in_sb3(algorithm, settings):
    actions = spaces.Discrete(4) if algorithm is DQN else box(2)
    assert_learns_as_sb3(algorithm, Diary(actions), **SHAPE, **settings)


def test_a_clamped_log_std_gets_no_gradient():
    """The first two dimensions are always clamped, and the next two for some samples."""
    biases = [0, 0, 0, 0, 0, 5, -25, 2, -20, 0]
    assert_learns_as_sb3(SAC, Diary(box(5)), [("actor.2.bias", biases)], **SHAPE)


class Plain:
    """An agent's networks in plain PyTorch, with an optimiser for each."""

    def __init__(self, agent, env):
        weights = state_of(agent).policy.weights
        self.steps = env.steps
        self.targets = {name: torch.tensor(each).double() for name, each in weights.items()}
        self.weights = {name: each.clone().requires_grad_() for name, each in self.targets.items()}
        self.optimizers = {}
        for network in ("actor", "critic", "log_ent_coef"):
            if own := [each for name, each in self.weights.items() if name.startswith(network)]:
                self.optimizers[network] = torch.optim.Adam(own, RATE)

    def column(self, field, rows):
        return torch.tensor(np.array([getattr(self.steps[row], field) for row in rows])).double()

    def td_targets(self, rows, next_values):
        discounts = COMMON["gamma"] * (1 - self.column("terminated", rows))
        return (self.column("reward", rows) + discounts * next_values).detach()

    def run(self, network, x, uses_target=False):
        weights = self.targets if uses_target else self.weights
        for layer in range(len(SHAPE["net_arch"]) + 1):
            x = torch.tanh(x) if layer else x
            x = x @ weights[f"{network}.{layer}.weight"].T + weights[f"{network}.{layer}.bias"]
        return x

    def minimize(self, network, loss):
        self.optimizers[network].zero_grad()
        loss.backward()
        self.optimizers[network].step()
        return loss.item()

    def assert_matches(self, agent):
        ours = learned_arrays(agent)
        for name, weight in self.weights.items():
            assert_close(name, ours[name], weight)
            if TARGET_PREFIX + name in ours:
                assert_close(TARGET_PREFIX + name, ours[TARGET_PREFIX + name], self.targets[name])


@pytest.mark.parametrize(("double_q", "is_masked"), [(True, False), (False, True), (True, True)])
def test_double_q_and_masks_choose_the_next_action(double_q, is_masked):
    env = Diary(spaces.Discrete(6), is_masked=is_masked)
    close_values = [("actor.2.bias", [0] * 6)]
    agent = filled_agent(DQN, env, close_values, double_q=double_q, max_grad_norm=math.inf, **SHAPE)
    plain = Plain(agent, env)
    disagreements = 0
    for _ in range(20):
        losses, (rows, _, _) = update_once(agent)
        next_states = plain.column("next_observation", rows)
        next_values = plain.run("actor", next_states, uses_target=True)
        scores = plain.run("actor", next_states) if double_q else next_values
        if is_masked:
            scores = scores.masked_fill(plain.column("next_mask", rows) == 0, -math.inf)
        best = scores.argmax(1)
        disagreements += (best != next_values.argmax(1)).sum()
        samples = torch.arange(len(rows))
        values = plain.run("actor", plain.column("observation", rows))
        loss = torch.nn.functional.smooth_l1_loss(
            values[samples, plain.column("action", rows).long()],
            plain.td_targets(rows, next_values[samples, best]),
        )
        assert_same_losses(losses, {"loss": plain.minimize("actor", loss)})
    assert disagreements > 10  # Otherwise the plain maximum would pass too.
    plain.assert_matches(agent)


@pytest.mark.parametrize(("policy_delay", "interval"), [(2, 1), (3, 2)])
def test_sac_delays_its_actor_and_its_targets(policy_delay, interval):
    env = Diary(box(2))
    delays = {"policy_delay": policy_delay, "target_update_interval": interval}
    agent = filled_agent(SAC, env, ent_coef="auto_0.5", **delays, **SHAPE)
    plain = Plain(agent, env)

    def sample(states, noise):
        means, log_stds = plain.run("actor", states).chunk(2, 1)
        normal = torch.distributions.Normal(means, log_stds.clamp(-20, 2).exp())
        unsquashed = means + normal.scale * torch.tensor(noise)
        actions = unsquashed.tanh()
        return actions, (normal.log_prob(unsquashed) - (1 - actions**2 + 1e-6).log()).sum(1)

    def q_values(states, actions, uses_target=False):
        inputs = torch.hstack([states, actions])
        return torch.hstack([plain.run(f"critic_{i}", inputs, uses_target) for i in (1, 2)])

    for number in range(1, 8):
        losses, (rows, noise, next_noise) = update_once(agent)
        states = plain.column("observation", rows)
        next_states = plain.column("next_observation", rows)
        log_alpha = plain.weights["log_ent_coef"]
        alpha = log_alpha.exp().item()
        next_actions, log_probs = sample(next_states, next_noise)
        next_values = q_values(next_states, next_actions, True).amin(1) - alpha * log_probs
        targets = plain.td_targets(rows, next_values)
        errors = q_values(states, plain.column("action", rows)) - targets[:, None]
        expected = {"critic_loss": plain.minimize("critic", (errors**2).mean())}
        if number % policy_delay == 0:
            actions, log_probs = sample(states, noise)
            actor_loss = (alpha * log_probs - q_values(states, actions).amin(1)).mean()
            expected["actor_loss"] = plain.minimize("actor", actor_loss)
            alpha_loss = -(log_alpha * (log_probs.detach() - 2)).mean()
            expected["ent_coef_loss"] = plain.minimize("log_ent_coef", alpha_loss)
        if number % interval == 0:
            for name, target in plain.targets.items():
                target.lerp_(plain.weights[name].detach(), COMMON["tau"])
        assert_same_losses(losses, expected)
    plain.assert_matches(agent)


@pytest.mark.parametrize("algorithm", [SAC, TD3, DQN])
def test_the_recipe_sb3_has_the_defaults_of_the_installed_sb3(algorithm):
    env = Diary(spaces.Discrete(2) if algorithm is DQN else box(2))
    agent = algorithm(env, recipe="sb3", seed=1)
    ours = agent.settings
    sb3_class = getattr(stable_baselines3, algorithm.__name__)
    defaults = {
        name: each.default for name, each in inspect.signature(sb3_class).parameters.items()
    }
    shared = ours.keys() & defaults.keys() - {"seed"}
    assert len(shared) >= 14
    ours["target_entropy"] = ours.get("target_entropy") or "auto"
    assert {name: ours[name] for name in shared} == {name: defaults[name] for name in shared}
    assert not any(ours.get(name) for name in ("normalize_obs", "normalize_reward", "double_q"))
    assert ours.get("policy_delay", 1) == defaults.get("policy_delay", 1)

    model = sb3_class("MlpPolicy", env, buffer_size=1, device="cpu")
    assert model.policy.activation_fn is ACTIVATIONS[ours["activation"]]
    weights = state_of(agent).policy.weights
    for name, parts in sb3_parameters(model, "").items():
        theirs = joined(parts).detach().numpy()
        assert weights[name].shape == theirs.shape
        if theirs.size >= 200:  # The first weights are uniform, within the same limits.
            assert np.abs(weights[name]).max() == pytest.approx(np.abs(theirs).max(), rel=0.1)


@pytest.mark.parametrize(
    ("action_noise", "sb3_class"),
    [("normal 0.05", NormalActionNoise), ("ou 0.05", OrnsteinUhlenbeckActionNoise)],
)
def test_action_noise_is_sb3s_for_the_same_normal_numbers(monkeypatch, action_noise, sb3_class):
    def noise_of(action_noise):
        env = Diary(box(3))
        settings = {"learning_starts": 0, "gradient_steps": 0, "net_arch": []}
        agent = small(TD3, env, action_noise=action_noise, **settings)
        set_weights(agent, {"actor.0.weight": 0, "actor.0.bias": 0})
        train(agent, 200)
        return env.steps

    normals = (step.action / 0.01 for step in noise_of("normal 0.01"))
    monkeypatch.setattr(
        np.random, "normal", lambda mean=0, std=1, size=None: mean + std * next(normals)
    )
    process = sb3_class(np.zeros(3), np.full(3, 0.05))
    for step in noise_of(action_noise):
        np.testing.assert_allclose(step.action, process(), atol=1e-6)
        if step.terminated or step.truncated:
            process.reset()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"exploration_fraction": 1.0, "exploration_final_eps": 0.0},
        {
            "exploration_fraction": 0.37,
            "exploration_initial_eps": 0.2,
            "exploration_final_eps": 0.6,
        },
    ],
)
def test_epsilon_follows_sb3s_schedule(settings):
    model = stable_baselines3.DQN("MlpPolicy", Diary(spaces.Discrete(2)), buffer_size=1, **settings)
    steps = np.arange(0, 5001, 50)
    ours = DQNSettings(**DQN_SCHEMA.parse(settings)).random_action_rate(steps, 5000)
    assert ours == pytest.approx([model.exploration_schedule(1 - each / 5000) for each in steps])
