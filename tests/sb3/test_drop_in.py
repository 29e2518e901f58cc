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

# The last minibatch is short on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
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


class Recording(callbacks.BaseCallback):
    """Keeps what SB3 shows a callback on each step, and changes the rewards."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        shared = ("self", "env", "callback", "rollout_buffer", "infos", "__class__")
        shown = {name: value for name, value in self.locals.items() if name not in shared}
        self.seen.append(copy.deepcopy(shown))
        self.seen[-1] |= {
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
        assert ours.dtype == theirs.dtype
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-5)
    else:
        assert ours == theirs


@pytest.mark.parametrize("case", CASES)
def test_given_the_same_actions_everything_is_as_in_sb3(case, monkeypatch, capsys):
    ours = model_of(PPO, case)
    our_callback = Recording()
    their_callback = Recording()
    ours.learn(96, our_callback)
    theirs = model_of(stable_baselines3.PPO, case)
    taken = iter(our_callback.seen)

    def replay(*_, **__):
        actions = torch.from_numpy(next(taken)["actions"])
        return actions.flatten(1) if actions.ndim > 1 else actions

    monkeypatch.setattr(type(theirs.policy.action_dist), "get_actions", replay)
    theirs.learn(96, their_callback)
    assert "SB3's own code" not in capsys.readouterr().err
    assert_alike(our_callback.seen, their_callback.seen)
    assert_alike(ours.get_parameters(), theirs.get_parameters())
    assert_alike(ours.rollout_buffer.observations, theirs.rollout_buffer.observations)
    assert_alike(ours.rollout_buffer.returns, theirs.rollout_buffer.returns)
    logged = theirs.logger.name_to_value
    assert ours.logger.name_to_value == pytest.approx(logged, rel=2e-3, abs=2e-5)
    assert ours.logger.name_to_excluded == theirs.logger.name_to_excluded
    returns = [episode["r"] for episode in theirs.ep_info_buffer]
    assert [episode["r"] for episode in ours.ep_info_buffer] == pytest.approx(returns)


@pytest.mark.parametrize("case", ["discrete", "dict"])
def test_a_callback_that_does_nothing_changes_nothing_and_the_seed_decides(case):
    plain = model_of(PPO, case).learn(96)
    with_callback = model_of(PPO, case).learn(96, lambda *_: True)
    assert (
        plain.policy.parameters_to_vector().tobytes()
        == with_callback.policy.parameters_to_vector().tobytes()
    )


@pytest.mark.slow
def test_it_learns_with_sb3s_callbacks_and_normalisation():
    env = vec_env.VecNormalize(make_vec_env("CartPole-v1", 4, seed=1))
    eval_env = vec_env.VecNormalize(make_vec_env("CartPole-v1", 1, seed=1))
    stop = callbacks.StopTrainingOnRewardThreshold(200)
    used_callbacks = [
        callbacks.EvalCallback(eval_env, stop, None, 2, 1024, best_model_save_path="best"),
        callbacks.CheckpointCallback(1024, "saved", save_vecnormalize=True),
    ]
    model = PPO("MlpPolicy", env, n_steps=256, seed=1, tensorboard_log="board")
    model.learn(100_000, used_callbacks)
    assert model.num_timesteps < 50_000
    assert evaluate_policy(stable_baselines3.PPO.load("best/best_model"), eval_env, 2)[0] > 100
    assert {"rl_model_4096_steps.zip", "rl_model_vecnormalize_4096_steps.pkl"} <= {
        each.name for each in Path("saved").iterdir()
    }
    assert list(Path("board/PPO_1").iterdir())
    assert inspect.signature(PPO) == inspect.signature(stable_baselines3.PPO)


@pytest.mark.slow
def test_a_zip_file_loads_in_either_library_with_its_optimiser(spawn):
    theirs = stable_baselines3.PPO("MlpPolicy", "Pendulum-v1", **SMALL).learn(24)
    theirs.save("theirs")
    ours = PPO.load("theirs", gym.make("Pendulum-v1"))
    assert_alike(ours.get_parameters(), theirs.get_parameters())
    ours.rollout_buffer = theirs.rollout_buffer
    ours._current_progress_remaining = 0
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
    def force(local_variables, _):
        taken.append(local_variables["actions"][0])
        if len(taken) == 5:
            with torch.no_grad():
                local_variables["self"].policy.action_net.bias[:] = torch.tensor([0, 0, 99.0])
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
    assert model._is_fused()
    assert model._n_updates == 2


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


@pytest.mark.slow
def test_without_sb3_the_import_names_the_extra(spawn):
    script = "import sys; sys.modules['stable_baselines3'] = None; import paceline.sb3"
    assert "pip install 'paceline[sb3]'" in spawn("-c", script).communicate(timeout=60)[1]
