"""`paceline.sb3.PPO`, against SB3's own."""

import copy
import inspect
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common import callbacks, vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticPolicy
from toys import Faulty, Sampled

from paceline.sb3 import PPO

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")  # On purpose.
SMALL = {"n_steps": 24, "batch_size": 16, "n_epochs": 2, "seed": 1, "device": "cpu"}
VECTOR = spaces.Box(-2, 2, (3,))
MIXED = spaces.Dict(
    b=spaces.Discrete(3),
    a=spaces.Box(-1, 1, (2, 2)),
    c=spaces.MultiDiscrete([2, 3]),
    d=spaces.MultiBinary(2),
)
CASES = {
    "discrete": (VECTOR, spaces.Discrete(3), {}),
    "continuous": (VECTOR, spaces.Box(-0.5, 1, (2,)), {"clip_range_vf": 0.01, "ent_coef": 0.1}),
    "multi": (
        spaces.Discrete(4),
        spaces.MultiDiscrete([2, 5]),
        {"normalize_advantage": False, "gamma": np.float32(0.9)},
    ),
    "dict": (
        MIXED,
        spaces.Box(-1, 1, (2, 2), np.float64),
        {"learning_rate": lambda left: 1e-3 * (1 + left)},
    ),
    "linear": (VECTOR, spaces.Discrete(2), {"policy_kwargs": {"net_arch": []}}),
    "early stop": (
        VECTOR,
        spaces.Box(-1, 1, (1,)),
        {
            "learning_rate": 0.02,
            "target_kl": 0.005,
            "n_epochs": 9,
            "policy_kwargs": {
                "net_arch": {"pi": [5], "vf": [7, 3]},
                "activation_fn": torch.nn.ReLU,
                "share_features_extractor": False,
            },
        },
    ),
}


class Ending(Sampled):
    """Its episodes end in turn by a time limit and by termination."""

    t = 0

    def step(self, action):
        assert self.action_space.contains(action)
        observation, *_ = super().step(action)
        self.t += 1
        return observation, float(np.sum(action)), self.t % 14 == 0, self.t % 7 == 0, {"t": self.t}


def model_of(kind, case):
    observations, actions, settings = CASES[case]
    env = make_vec_env(lambda: Ending(copy.deepcopy(observations), actions), 2, seed=1)
    policy = "MultiInputPolicy" if observations is MIXED else "MlpPolicy"
    return kind(policy, env, **{**SMALL, **settings})


class Listener(callbacks.BaseCallback):
    def __init__(self):
        super().__init__()
        self.heard = []

    def _on_step(self):
        names = ("actions", "clipped_actions", "new_obs", "rewards", "dones", "values", "log_probs")
        self.heard.append(
            copy.deepcopy({name: self.locals[name] for name in (*names, "obs_tensor", "n_steps")})
        )
        self.heard[-1] |= {
            "t": [info["t"] for info in self.locals["infos"]],
            "pos": self.locals["rollout_buffer"].pos,
        }
        self.locals["rewards"] += 0.5  # SB3 stores what a callback leaves there.
        return True


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_alike(ours[key], theirs[key])
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif hasattr(ours, "dtype"):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-5)
    else:
        assert ours == theirs


@pytest.mark.parametrize("case", CASES)
def test_given_the_same_actions_everything_is_as_in_sb3(case, monkeypatch, capsys):
    ours, listeners = model_of(PPO, case), (Listener(), Listener())
    ours.learn(96, listeners[0])
    theirs, taken = model_of(stable_baselines3.PPO, case), iter(listeners[0].heard)

    def replay(*_, **__):
        actions = torch.from_numpy(next(taken)["actions"])
        return actions.flatten(1) if actions.ndim > 1 else actions

    monkeypatch.setattr(type(theirs.policy.action_dist), "get_actions", replay)
    theirs.learn(96, listeners[1])
    assert "SB3's own code" not in capsys.readouterr().err
    assert_alike(*(each.heard for each in listeners))
    assert_alike(*(each.get_parameters() for each in (ours, theirs)))
    assert ours.logger.name_to_value == pytest.approx(
        theirs.logger.name_to_value, rel=2e-3, abs=2e-5
    )
    assert_alike(
        *(
            {name: getattr(each.rollout_buffer, name) for name in ("observations", "returns")}
            for each in (ours, theirs)
        )
    )
    assert ours.logger.name_to_excluded == theirs.logger.name_to_excluded
    assert [[e["r"] for e in each.ep_info_buffer] for each in (ours, theirs)] == [
        pytest.approx([e["r"] for e in theirs.ep_info_buffer])
    ] * 2


@pytest.mark.parametrize("case", ["discrete", "dict"])
def test_a_callback_that_only_listens_changes_nothing_and_the_seed_decides(case):
    plain = model_of(PPO, case).learn(96)
    heard = model_of(PPO, case).learn(96, lambda *_: True)
    assert (
        plain.policy.parameters_to_vector().tobytes()
        == heard.policy.parameters_to_vector().tobytes()
    )


def test_it_learns_with_sb3s_callbacks_and_normalisation():
    env, other = (
        vec_env.VecNormalize(make_vec_env("CartPole-v1", count, seed=1)) for count in (4, 1)
    )
    stop = callbacks.StopTrainingOnRewardThreshold(200)
    watching = [
        callbacks.EvalCallback(other, stop, None, 2, 1024, best_model_save_path="best"),
        callbacks.CheckpointCallback(1024, "saved", save_vecnormalize=True),
    ]
    model = PPO("MlpPolicy", env, n_steps=256, seed=1, tensorboard_log="board").learn(
        100_000, watching
    )
    assert model.num_timesteps < 50_000
    assert evaluate_policy(stable_baselines3.PPO.load("best/best_model"), other, 2)[0] > 100
    assert {"rl_model_4096_steps.zip", "rl_model_vecnormalize_4096_steps.pkl"} <= {
        each.name for each in Path("saved").iterdir()
    }
    assert list(Path("board/PPO_1").iterdir())
    assert inspect.signature(PPO) == inspect.signature(stable_baselines3.PPO)


def test_a_zip_goes_both_ways_with_the_optimiser(spawn):
    theirs = stable_baselines3.PPO("MlpPolicy", "Pendulum-v1", **SMALL).learn(24)
    theirs.save("theirs")
    ours = PPO.load("theirs", gym.make("Pendulum-v1"))
    assert_alike(ours.get_parameters(), theirs.get_parameters())
    ours.rollout_buffer, ours._current_progress_remaining = theirs.rollout_buffer, 0
    ours.set_logger(theirs.logger)
    for model in (ours, theirs):
        model.set_random_seed(0)
        model.train()
    assert_alike(ours.get_parameters(), theirs.get_parameters())
    ours.learn(24).save("ours")
    with zipfile.ZipFile("ours.zip") as saved:
        assert not any(b"paceline" in saved.read(name) for name in saved.namelist())
    script = """
import sys; sys.modules["paceline"] = None
import gymnasium, stable_baselines3
model = stable_baselines3.PPO.load("ours", gymnasium.make("Pendulum-v1")).learn(24)
print({int(each["step"]) for each in model.policy.optimizer.state.values()})
"""
    output, errors = spawn("-c", script).communicate(timeout=120)
    assert output == "{16}\n", errors


def test_weights_that_a_callback_sets_act_at_once():
    def force(known, _):
        taken.append(known["actions"][0])
        if len(taken) == 5:
            with torch.no_grad():
                known["self"].policy.action_net.bias[:] = torch.tensor([0, 0, 99.0])
        return len(taken) < 20

    taken = []
    assert model_of(PPO, "discrete").learn(96, force).num_timesteps == 40
    assert set(taken[5:]) == {2} != set(taken)


def test_the_last_gradient_is_left_for_callbacks_and_a_patched_class_is_noticed(monkeypatch):
    ours = PPO("MlpPolicy", "Pendulum-v1", learning_rate=0, **SMALL).learn(24)
    gradients = []
    for train in (PPO.train, stable_baselines3.PPO.train):
        ours.set_random_seed(0)
        train(ours)
        gradients.append([each.grad.clone() for each in ours.policy.parameters()])
    assert_alike(*gradients)
    monkeypatch.setattr(ActorCriticPolicy, "evaluate_actions", lambda *_: None)
    assert not ours._is_fused()


def test_loose_shapes_and_small_integers_are_taken_as_sb3_takes_them():
    class Columns(vec_env.VecEnvWrapper):
        def reset(self):
            return self.venv.reset()[:, None]

        def step_async(self, actions):
            self.venv.step_async(actions.astype(np.uint8))

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return observations[:, None], *rest

    env = make_vec_env(
        lambda: Sampled(spaces.Discrete(3), spaces.MultiDiscrete([3, 2], np.uint8)), 2
    )
    model = PPO("MlpPolicy", Columns(env), **SMALL).learn(48)
    assert (model._is_fused(), model._n_updates) == (True, 2)


class Own(ActorCriticPolicy):
    pass


def freeze(model):
    model.policy.value_net.requires_grad_(False)


@pytest.mark.parametrize(
    ("reason", "options", "change"),
    [
        (
            "a CNN",
            {
                "policy": "CnnPolicy",
                "env": Sampled(spaces.Box(0, 255, (1, 36, 36), np.uint8), spaces.Discrete(2)),
            },
            None,
        ),
        ("gSDE", {"use_sde": True}, None),
        ("the policy class Own", {"policy": Own}, None),
        (
            "the optimiser RMSprop",
            {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}},
            None,
        ),
        ("Adam with eps=1e-08", {"policy_kwargs": {"optimizer_kwargs": {}}}, None),
        ("the activation ELU", {"policy_kwargs": {"activation_fn": torch.nn.ELU}}, None),
        ("MultiBinary actions", {"env": Sampled(VECTOR, spaces.MultiBinary(2))}, None),
        ("frozen parameters, or hooks on them", {}, freeze),
        (
            "replaced methods",
            {},
            lambda model: setattr(model.rollout_buffer, "add", model.rollout_buffer.add),
        ),
        (
            "hooks on the optimiser",
            {},
            lambda model: model.policy.optimizer.register_step_post_hook(lambda *_: None),
        ),
        ("squashed actions", {}, lambda model: setattr(model.policy, "_squash_output", True)),
        (
            "a network that was changed",
            {},
            lambda model: model.policy.mlp_extractor.policy_net.append(torch.nn.Dropout(0)),
        ),
        (
            "hooks on the policy",
            {},
            lambda model: model.policy.action_net.register_forward_hook(lambda *_: None),
        ),
    ],
)
def test_what_cannot_be_fused_runs_as_in_sb3_with_one_line(capsys, reason, options, change):
    def weights(kind):
        model = kind(
            **{"policy": "MlpPolicy", "env": "Pendulum-v1", **SMALL, **copy.deepcopy(options)}
        )
        if change:
            change(model)
        return model.learn(48).policy.parameters_to_vector().tobytes()

    assert weights(PPO) == weights(stable_baselines3.PPO)
    line = f"paceline: this model runs on SB3's own code, at SB3's speed, because of {reason}.\n"
    assert capsys.readouterr() == ("", line)


@pytest.mark.parametrize(
    ("options", "device"), [({}, "cpu"), ({"device": "meta"}, "meta"), ({"policy": Own}, "meta")]
)
@pytest.mark.filterwarnings("ignore:You are trying to run PPO on the GPU")
def test_only_a_model_that_can_be_fused_passes_a_gpu_by(monkeypatch, options, device):
    """PyTorch's meta device stands in for one."""
    for module in ("base_class", "buffers"):
        choose = lambda name: torch.device("meta" if name == "auto" else name)  # noqa: E731
        monkeypatch.setattr(f"stable_baselines3.common.{module}.get_device", choose)
    model = PPO(**{"policy": "MlpPolicy", "env": "CartPole-v1", **options})
    assert (model.policy.device.type, model._is_fused()) == (device, device == "cpu")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda result: (result[0] * np.nan, *result[1:]), r"at step 3: observation\[0\] is nan"),
        (lambda result: (result[0], 1e38, *result[2:]), "Training diverged at step 24"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_divergence_is_a_value_error_as_in_sb3(fault, message):
    with pytest.raises(ValueError, match=message):
        PPO("MlpPolicy", Faulty(fault), **SMALL).learn(48)


def test_without_sb3_the_import_names_the_extra(spawn):
    script = "import sys; sys.modules['stable_baselines3'] = None; import paceline.sb3"
    assert "pip install 'paceline[sb3]'" in spawn("-c", script).communicate(timeout=60)[1]
