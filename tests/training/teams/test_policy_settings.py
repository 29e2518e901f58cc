"""Policies with settings of their own, and updates by the count of samples."""

import pytest
from games import Signals
from toys import quick, spy_on, state_of, train

import paceline
from paceline.algorithms.ppo.fused.learner import FusedLearner
from paceline.base.errors import InputError

OWN = {"speaker": {"net_arch": [3], "reward_scale": 10, "learning_rate": 0}, "default": {}}


def widths_of(team):
    return {name: own.policy.spec.actor.widths[1:-1] for name, own in state_of(team).states.items()}


def test_a_policys_own_settings_shape_it_and_are_stored():
    team = quick(Signals, policy_settings=OWN)
    before = state_of(team).states["speaker"].policy.weights["actor.0.weight"]
    row = train(team, 128, out="run")[-1]
    assert (state_of(team).states["speaker"].policy.weights["actor.0.weight"] == before).all()
    assert (row["policy/speaker/learning_rate"], row["policy/listener/learning_rate"]) == (0, 3e-4)
    assert widths_of(paceline.load("run")) == {"speaker": (3,), "listener": (8,)}
    assert widths_of(quick(Signals, fixed={"speaker": "run"}))["speaker"] == (3,)

    (row,) = train(paceline.PPO(Signals, learning_rate=0.01), 192, out="run", resume=True)
    assert row["policy/speaker/learning_rate"] == 0.01


def test_samples_are_held_until_a_policy_has_enough(monkeypatch):
    batches = spy_on(monkeypatch, FusedLearner)
    own = {"speaker": {"update_every": 400}, "listener": {}}
    train(quick(Signals, update_every=100, policy_settings=own), 1600)
    assert sorted(round(len(batch.inputs), -2) for batch in batches) == [100] * 8 + [400] * 2


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"speaker": {}}, "no settings for .*'listener'"),
        (
            {"default": {}, "listner": {}},
            "'listner', which is not a policy. Did you mean 'listener'",
        ),
        ({"default": {"n_envs": 2}}, "'n_envs' is not a setting that a single policy can have"),
        ({"default": {"gamma": 2}}, "In policy_settings for 'default', gamma=2 is not valid"),
        ({"default": {"learning_rate": lambda _: 0}}, "settings that a file can hold"),
        ({"default": 3}, "must be a mapping"),
    ],
)
def test_wrong_sections_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        quick(Signals, policy_settings=sections)
