"""The drop-ins for SAC, TD3 and DQN, against SB3's own classes."""

import copy
import inspect
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import VecNormalize
from toys import Sampled

from paceline.algorithms.sac import update as sac_kernel
from paceline.algorithms.td3 import update as td3_kernel
from paceline.sb3 import DQN, SAC, TD3
from paceline.sb3.off_policy.adapter import ModelAdapter

pytestmark = pytest.mark.slow
EVERY_CLASS = pytest.mark.parametrize("kind", [SAC, TD3, DQN])
VECTOR = spaces.Box(-2, 2, (3,))
MIXED = spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(-1, 1, (2, 2)), c=spaces.MultiBinary(2))
SMALL = {"batch_size": 20, "buffer_size": 500, "learning_starts": 30, "seed": 1, "device": "cpu"}
SMALL |= {"learning_rate": 1e-3, "tau": 0.1, "train_freq": 2}
HAS_N_STEPS = "n_steps" in inspect.signature(stable_baselines3.SAC).parameters


class Ending(Sampled):
    """Its episodes end in turn by a time limit and by termination."""

    t = 0

    def step(self, action):
        observation, *_ = super().step(action)
        self.t += 1
        return observation, float(np.sum(action)), self.t % 14 == 0, self.t % 7 == 0, {}


def sb3_class(kind):
    return getattr(stable_baselines3, kind.__name__)


def model_of(kind, observations=VECTOR, is_normalized=False, network=(), **settings):
    is_dqn = issubclass(kind, stable_baselines3.DQN)
    actions = spaces.Discrete(3) if is_dqn else spaces.Box(-1, 3, (2,))
    env = make_vec_env(lambda: Ending(*copy.deepcopy((observations, actions))), 2, seed=1)
    return kind(
        "MultiInputPolicy" if observations is MIXED else "MlpPolicy",
        VecNormalize(env) if is_normalized else env,
        policy_kwargs={"net_arch": [9, 5], "activation_fn": torch.nn.Tanh, **dict(network)},
        **{**SMALL, **({"target_update_interval": 8} if is_dqn else {}), **settings},
    )


def arrays_of(model):
    """Everything that a zip holds: weights, targets, and the optimisers' states."""
    arrays = {}
    for owner, state in model.get_parameters().items():
        if "param_groups" in state:
            state = {
                (index, key): value
                for index, each in state["state"].items()
                for key, value in each.items()
            }
        arrays |= {(owner, key): value.clone().numpy() for key, value in state.items()}
    if getattr(model, "log_ent_coef", None) is not None:
        arrays["log_ent_coef"] = model.log_ent_coef.detach().clone().numpy()
    return arrays


def assert_same_model(ours, theirs):
    expected = arrays_of(theirs)
    assert arrays_of(ours).keys() == expected.keys()
    for name, array in arrays_of(ours).items():
        np.testing.assert_allclose(array, expected[name], rtol=2e-3, atol=2e-5, err_msg=str(name))
    assert (ours._n_updates, ours.num_timesteps) == (theirs._n_updates, theirs.num_timesteps)
    logs = [
        {key: value for key, value in each.logger.name_to_value.items() if "time/" not in key}
        for each in (ours, theirs)
    ]
    assert logs[0] == pytest.approx(logs[1], rel=2e-3, abs=2e-5)


@pytest.fixture
def same_noise(monkeypatch):
    """Makes SB3 draw the normal numbers that the drop-in drew before it, in the same order."""
    drawn = []
    update = ModelAdapter.update

    def update_and_note(adapter, adam_steps):
        update(adapter, adam_steps)
        slots = {"sac": (sac_kernel.NOISE, sac_kernel.NEXT_NOISE), "td3": (td3_kernel.NEXT_NOISE,)}
        for slot in slots.get(adapter._model._algorithm, ()):
            noise = np.hstack(list(adapter.learner._work[slot])).T[: adapter.batch_size]
            drawn.append(torch.tensor(noise))

    monkeypatch.setattr(ModelAdapter, "update", update_and_note)

    def replay():
        monkeypatch.setattr(
            "torch.distributions.normal._standard_normal", lambda *_, **__: drawn.pop(0)
        )
        monkeypatch.setattr(torch.Tensor, "normal_", lambda _, mean, std: mean + std * drawn.pop(0))

    return replay


CASES = {
    "plain": {},
    "dict": {"observations": MIXED},
    "one-hot": {"observations": spaces.Discrete(4), "network": {"net_arch": []}},
    "normalised": {"is_normalized": True, "learning_rate": lambda left: 1e-3 * (1 + left)},
    "several updates": {"gradient_steps": 3, "network": {"activation_fn": torch.nn.ELU}},
    "n-step": {"network": {"activation_fn": torch.nn.GELU}}
    | ({"n_steps": 3} if HAS_N_STEPS else {}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", [TD3, DQN])
def test_a_whole_run_is_sb3s(kind, case, same_noise, capsys):
    """TD3 and DQN explore with SB3's own code, so their buffers fill alike too."""

    def run(each):
        noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))
        own = {"action_noise": noise, "policy_delay": 3} if kind is TD3 else {"max_grad_norm": 0.5}
        return model_of(each, **CASES[case], **own).learn(80, log_interval=None)

    ours = run(kind)
    same_noise()
    theirs = run(sb3_class(kind))
    assert "SB3's own code" not in capsys.readouterr().err
    np.testing.assert_allclose(ours.replay_buffer.actions, theirs.replay_buffer.actions, atol=1e-4)
    assert_same_model(ours, theirs)


@pytest.mark.parametrize(
    "settings", [*CASES.values(), {"ent_coef": 0.3}, {"target_update_interval": 2}]
)
def test_sacs_updates_are_sb3s(settings, same_noise, capsys):
    def run(each):
        model = model_of(each, **settings, learning_starts=1000).learn(60, log_interval=None)
        for gradient_steps in (1, 3, 3):
            model.train(gradient_steps, 20)
        return model

    ours = run(SAC)
    same_noise()
    assert_same_model(ours, run(stable_baselines3.SAC))
    assert "SB3's own code" not in capsys.readouterr().err


def test_sac_samples_its_actions_from_the_policy():
    model = model_of(SAC, spaces.Discrete(1), learning_starts=0, gradient_steps=0, buffer_size=4000)
    model.learn(4000)
    expected = model.policy.scale_action(model.predict(np.zeros(4000, int))[0])
    ours = model.replay_buffer.actions.reshape(-1, 2)
    for quantile in (0.1, 0.5, 0.9):
        assert np.quantile(ours, quantile, 0) == pytest.approx(
            np.quantile(expected, quantile, 0), abs=0.1
        )


def test_her_is_fused_too(capsys):
    def run(kind):
        settings = {**SMALL, "replay_buffer_class": HerReplayBuffer}
        return kind("MultiInputPolicy", BitFlippingEnv(3), **settings).learn(60, log_interval=None)

    assert_same_model(run(DQN), run(stable_baselines3.DQN))
    assert "SB3's own code" not in capsys.readouterr().err


class At(BaseCallback):
    def __init__(self, step, change):
        super().__init__()
        self.step, self.change = step, change

    def _on_step(self):
        if self.num_timesteps == self.step:
            self.change(self.model)
        return True


def replace_a_layer(model):
    layer = model.q_net.q_net[0] = copy.deepcopy(model.q_net.q_net[0])
    layer.bias.data += 1


def replace_a_tensor(model):
    weight = model.q_net.q_net[0].weight
    weight.data = weight.data * 2


class HalvedRewards(ReplayBuffer):
    def sample(self, batch_size, env=None):
        samples = super().sample(batch_size, env)
        return samples._replace(rewards=torch.div(samples.rewards, 2))


def replace_the_buffer(model):
    model.replay_buffer = copy.deepcopy(model.replay_buffer)
    model.replay_buffer.__class__ = HalvedRewards


CHANGES = {
    "the buffer": (replace_the_buffer, None),
    "weights, in place": (lambda model: model.q_net.q_net[0].weight.data.mul_(2), None),
    "a tensor": (replace_a_tensor, None),
    "gamma": (lambda model: setattr(model, "gamma", 0.5), None),
    "the batch's size": (lambda model: setattr(model, "batch_size", 70), None),
    "Adam's state": (lambda model: model.policy.optimizer.state.clear(), None),
    "a reload": (lambda model: model.set_parameters(copy.deepcopy(model.get_parameters())), None),
    "a layer": (replace_a_layer, "parameter groups"),
    "a frozen layer": (lambda model: model.q_net.q_net[0].requires_grad_(False), "frozen"),
    "a hook": (lambda model: model.q_net.register_forward_hook(lambda *x: x[2] * 2), "hooks"),
    "betas": (
        lambda model: model.policy.optimizer.param_groups[0].update(betas=(0.5, 0.9)),
        "betas",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_callbacks_change_takes_effect_as_in_sb3(name, capsys):
    change, reason = CHANGES[name]
    ours, theirs = (
        model_of(kind).learn(100, At(60, change), log_interval=None)
        for kind in (DQN, stable_baselines3.DQN)
    )
    assert_same_model(ours, theirs)
    notices = [line for line in capsys.readouterr().err.splitlines() if "SB3's own code" in line]
    assert [reason in line for line in notices] == ([True] if reason else [])


def test_collecting_begins_in_evaluation_mode_with_the_policys_own_methods():
    seen = set()

    class Watcher(BaseCallback):
        def _on_rollout_start(self):
            policy = self.model.policy
            is_training = any(module.training for module in policy.modules())
            seen.add((is_training, "set_training_mode" in vars(policy)))

        def _on_step(self):
            if self.num_timesteps == 50:
                self.model.policy.set_training_mode(True)
            return True

    model_of(DQN).learn(80, Watcher())
    assert seen == {(False, False)}


class TwoRates(SAC):
    def _update_learning_rate(self, optimizers):
        super()._update_learning_rate(optimizers)
        self.actor.optimizer.param_groups[0]["lr"] = 0.0


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: model_of(SAC, use_sde=True), "gSDE"),
        (lambda: model_of(TD3, network={"n_critics": 1}), "n_critics=1"),
        (lambda: model_of(DQN, network={"activation_fn": torch.nn.Mish}), "the activation Mish"),
        (lambda: model_of(TD3, network={"optimizer_class": torch.optim.SGD}), "the optimiser SGD"),
        (lambda: model_of(TwoRates), "different learning rates"),
    ],
)
def test_what_cannot_be_fused_trains_after_one_line(make, reason, capsys):
    model = make().learn(60)
    assert model._n_updates > 0
    assert capsys.readouterr().err.count(reason) == 1


@EVERY_CLASS
def test_a_zip_goes_both_ways_and_names_no_paceline(kind, tmp_path):
    ours = model_of(kind).learn(60)
    ours.save(tmp_path / "ours")
    with zipfile.ZipFile(tmp_path / "ours.zip") as archive:
        assert not any(b"paceline" in archive.read(name) for name in archive.namelist())
    theirs = sb3_class(kind).load(tmp_path / "ours", ours.env)
    np.testing.assert_equal(arrays_of(theirs), arrays_of(ours))
    theirs.learn(40, reset_num_timesteps=False).save(tmp_path / "theirs")
    back = kind.load(tmp_path / "theirs", ours.env)
    np.testing.assert_equal(arrays_of(back), arrays_of(theirs))
    assert back.learn(40, reset_num_timesteps=False)._n_updates > theirs._n_updates


@EVERY_CLASS
def test_a_seed_repeats_a_run_and_the_constructor_is_sb3s(kind):
    np.testing.assert_equal(*(arrays_of(model_of(kind).learn(80)) for _ in range(2)))
    assert issubclass(kind, sb3_class(kind))
    assert inspect.signature(kind) == inspect.signature(sb3_class(kind))


def test_a_copy_trains_its_own_weights():
    model = model_of(TD3).learn(60)
    model._logger = None  # It holds an open file, in SB3 too.
    before = arrays_of(model)
    twin = copy.deepcopy(model).learn(40, reset_num_timesteps=False)
    np.testing.assert_equal(arrays_of(model), before)
    assert twin._n_updates > model._n_updates
    assert pickle.loads(pickle.dumps(model._adapter)) is None


@EVERY_CLASS
def test_sb3s_guards_still_raise(kind):
    model = model_of(kind)
    model.set_logger(stable_baselines3.common.logger.configure(format_strings=[]))
    with pytest.raises(ValueError, match="high"):  # The buffer is empty.
        model.train(1, 8)
    with pytest.raises(AssertionError, match="one env"):
        model_of(kind, train_freq=(1, "episode")).learn(10)


def test_a_reward_that_is_not_finite_is_a_value_error():
    env = gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda _: np.nan)
    with pytest.raises(ValueError, match="diverged at step"):
        SAC("MlpPolicy", env, **SMALL).learn(60)


def test_a_subclass_with_its_own_train_acts_on_the_weights_that_it_sets():
    class Stubborn(DQN):
        def train(self, gradient_steps, batch_size):
            self.q_net.q_net[-1].bias.data = torch.tensor([0.0, 0.0, 99.0])

    model = model_of(Stubborn, exploration_initial_eps=0, exploration_final_eps=0).learn(100)
    assert (model.replay_buffer.actions[20:50] == 2).all()


def test_the_noise_goes_on_where_adams_float32_count_stops():
    model = model_of(SAC, spaces.Discrete(1), learning_rate=0).learn(40)
    for optimizer in (model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer):
        for state in optimizer.state.values():
            state["step"].fill_(2**24)
    losses = set()
    for _ in range(3):
        model.train(1, 20)
        losses.add(model.logger.name_to_value["train/actor_loss"])
    assert len(losses) == 3
