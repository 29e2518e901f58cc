"""`paceline.sb3.MaskablePPO`, against sb3-contrib's own."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from toys import Sampled

import paceline.sb3

sb3_contrib = pytest.importorskip("sb3_contrib")
pytestmark = pytest.mark.slow
SMALL = {"n_steps": 24, "batch_size": 16, "n_epochs": 2, "ent_coef": 0.1, "seed": 1}


class Masked(Sampled):
    """Its masks are random. Of several actions, the last sometimes has no legal option."""

    t = 0

    def action_masks(self):
        sizes = np.ravel(getattr(self.action_space, "nvec", None) if self.is_multi else [4])
        rng = np.random.default_rng(self.t)
        masks = [rng.permutation(size) < rng.integers(1, size + 1) for size in sizes]
        masks[-1] &= not (self.is_multi and self.t % 5 == 0)
        return np.concatenate(masks)

    @property
    def is_multi(self):
        return isinstance(self.action_space, spaces.MultiDiscrete)

    def step(self, action):
        observation, *_ = super().step(action)
        self.t += 1
        return observation, float(np.sum(action)), self.t % 14 == 0, self.t % 7 == 0, {}


class Recording(BaseCallback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        names = ("actions", "action_masks", "log_probs", "values", "use_masking")
        self.seen.append({name: copy.deepcopy(self.locals[name]) for name in names})
        return True


def model_of(kind, observations, actions):
    env = make_vec_env(lambda: Masked(copy.deepcopy(observations), actions), 2, seed=1)
    policy = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    return kind(policy, env, **SMALL)


@pytest.mark.parametrize(
    ("observations", "actions", "use_masking"),
    [
        (spaces.Box(-1, 1, (3,)), spaces.Discrete(4), True),
        (spaces.Box(-1, 1, (3,)), spaces.Discrete(4), False),
        (spaces.Dict(a=spaces.Discrete(3)), spaces.MultiDiscrete([3, 5]), True),
    ],
)
def test_given_the_same_actions_it_learns_as_sb3_contrib_does(
    observations, actions, use_masking, monkeypatch, capsys
):
    our_steps, their_steps = Recording(), Recording()
    ours = model_of(paceline.sb3.MaskablePPO, observations, actions)
    ours.learn(96, our_steps, use_masking=use_masking)
    assert "SB3's own code" not in capsys.readouterr().err
    theirs = model_of(sb3_contrib.MaskablePPO, observations, actions)
    taken = (torch.from_numpy(step["actions"]) for step in our_steps.seen)
    monkeypatch.setattr(type(theirs.policy.action_dist), "sample", lambda _: next(taken))
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    theirs.learn(96, their_steps, use_masking=use_masking)

    for our_step, their_step in zip(our_steps.seen, their_steps.seen, strict=True):
        np.testing.assert_equal(our_step["action_masks"], their_step["action_masks"])
        for name in ("log_probs", "values"):  # An illegal action would have a log of -1e8.
            np.testing.assert_allclose(our_step[name], their_step[name], rtol=2e-3, atol=2e-5)
    np.testing.assert_equal(ours.rollout_buffer.action_masks, theirs.rollout_buffer.action_masks)
    torch.testing.assert_close(
        ours.policy.state_dict(), theirs.policy.state_dict(), rtol=2e-3, atol=2e-5
    )
    logs = [dict(each.logger.name_to_value) for each in (ours, theirs)]
    assert logs[0] == pytest.approx(logs[1], rel=2e-3, abs=2e-5)


def test_an_environment_without_masks_gets_sb3_contribs_error():
    with pytest.raises(ValueError, match="ActionMasker"):
        paceline.sb3.MaskablePPO("MlpPolicy", "CartPole-v1", **SMALL).learn(10)


def test_masks_cross_to_an_agent_and_back(tmp_path):
    model = model_of(paceline.sb3.MaskablePPO, spaces.Box(-1, 1, (3,)), spaces.Discrete(4))
    model.learn(48).save(tmp_path / "model")
    agent = paceline.sb3.from_sb3(tmp_path / "model.zip")
    back = paceline.sb3.to_sb3(agent, model.env)
    assert type(back) is sb3_contrib.MaskablePPO
    rng = np.random.default_rng(0)
    observations = rng.uniform(-1, 1, (50, 3)).astype(np.float32)
    masks = rng.permuted(np.tile([True, True, False, False], (50, 1)), axis=1)
    expected, *others = (
        each.predict(observations, deterministic=True, action_masks=masks)[0]
        for each in (model, agent, back)
    )
    np.testing.assert_equal(others, [expected, expected])


@pytest.mark.parametrize("name", ["TRPO", "TQC", "CrossQ", "RecurrentPPO", "ARS", "QRDQN"])
def test_sb3_contribs_other_zips_are_refused_by_name(name, tmp_path):
    policy = "MlpLstmPolicy" if name == "RecurrentPPO" else "MlpPolicy"
    env = "CartPole-v1" if name == "QRDQN" else "Pendulum-v1"
    getattr(sb3_contrib, name)(policy, env).save(tmp_path / "model")
    with pytest.raises(ValueError, match=f"^{name} cannot be converted"):
        paceline.sb3.from_sb3(tmp_path / "model.zip")
