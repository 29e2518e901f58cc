"""`lr_schedule=adaptive` moves the learning rate so that updates come near `desired_kl`."""

import itertools
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import half_way, quick, train

import paceline
from paceline.algorithms.ppo.adaptive_rate import adapt
from paceline.base.errors import InputError

ADAPTIVE = {"lr_schedule": "adaptive", "learning_rate": 1e-4}


def rates(rows):
    return [row["learning_rate"] for row in rows]


@given(st.floats(0, 1), st.lists(st.floats(0, 1), max_size=40))
def test_the_rate_stays_within_bounds_that_include_its_start(start, divergences):
    rate = start
    for kl in divergences:
        before, rate = rate, adapt(start, rate, kl, desired_kl=0.2).current
        assert min(1e-5, start) <= rate <= max(1e-2, start)
        assert rate <= before or kl < 0.1
        assert rate >= before or kl > 0.4


@pytest.mark.parametrize("desired_kl", [0.0005, 0.005])
def test_each_rate_follows_from_the_last_divergence_and_brings_it_near_the_aim(desired_kl):
    sizes = {"n_steps": 256, "n_epochs": 10, "net_arch": [32]}
    agent = quick("Pendulum-v1", **ADAPTIVE, **sizes, desired_kl=desired_kl, normalize_reward=True)
    rows = train(agent, 60 * 256)
    assert rows[0]["learning_rate"] == 1e-4
    for row, after in itertools.pairwise(rows):
        ratio = row["approx_kl"] / desired_kl
        factor = 1 / 1.5 if ratio > 2 else 1.5 if ratio < 0.5 else 1
        expected = min(max(row["learning_rate"] * factor, 1e-5), 1e-2)
        assert after["learning_rate"] == pytest.approx(expected)
    assert 1 / 3 < statistics.median(row["approx_kl"] for row in rows[20:]) / desired_kl < 3


def test_the_rate_survives_a_resume_unless_learning_rate_changes():
    settings = {**ADAPTIVE, "desired_kl": 100}  # The rate then rises after every update.
    assert rates(train(quick(**settings), 64, out="run")) == pytest.approx([1e-4, 1.5e-4])
    resumed = train(paceline.PPO("CartPole-v1"), 96, out="run", resume=True)
    assert rates(resumed) == pytest.approx([2.25e-4])
    assert rates(train(paceline.load("run", env="CartPole-v1"), 32)) == pytest.approx([3.375e-4])
    changed = paceline.PPO("CartPole-v1", learning_rate=2e-3)
    assert rates(train(changed, 160, out="run", resume=True)) == pytest.approx([2e-3, 3e-3])


@pytest.mark.extras
@pytest.mark.slow
def test_each_policy_of_a_team_has_its_own_rate():
    sections = {"speaker": {"desired_kl": 100}, "listener": {"lr_schedule": "constant"}}
    agent = quick(
        "mpe2.simple_speaker_listener_v4:parallel_env",
        **ADAPTIVE,
        n_envs=1,
        policy_settings=sections,
    )
    last = train(agent, 3 * 64)[-1]
    assert last["policy/speaker/learning_rate"] == pytest.approx(2.25e-4)
    assert last["policy/listener/learning_rate"] == 1e-4
    assert "learning_rate" not in last


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: quick(lr_schedule="adaptive", learning_rate=half_way), "a number to start from"),
        (lambda: quick(lr_schedule="adaptiv"), "Did you mean 'adaptive'"),
        (lambda: quick(clip_schedule="adaptive"), "must be constant, linear"),
        (lambda: quick(desired_kl=0), "above 0"),
        (lambda: paceline.SAC("Pendulum-v1", lr_schedule="adaptive"), "must be constant, linear"),
    ],
)
def test_what_cannot_adapt_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_rate_stays_if_an_update_is_a_single_step():
    assert rates(train(quick(**ADAPTIVE, n_epochs=1), 96)) == [1e-4] * 3


def test_an_aim_without_the_schedule_gives_a_warning():
    with pytest.warns(UserWarning, match="desired_kl does nothing"):
        quick(desired_kl=0.02)
