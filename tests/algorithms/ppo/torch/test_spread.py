"""`n_learners`: several processes share each minibatch, and learn what one would."""

import os
import signal

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import is_running, mixed_env, quick, state_of, train

import paceline
from paceline.algorithms.ppo.torch.shares import shares_of
from paceline.base.errors import InputError, WorkerError


def learner_pids(agent):
    members = agent._session._trainer._updater.learner._members
    return [member.link._process.pid for member in members]


def assert_same_training(env, steps, count, ray=None, **settings):
    with quick(env, learner="torch", **settings) as one:
        expected = train(one, steps)
    with quick(env, n_learners=count, ray=ray, **settings) as several:
        found = train(several, steps)
    ours, theirs = state_of(several), state_of(one)
    assert ours.trainer_state.adam_steps == theirs.trainer_state.adam_steps
    for name, weight in theirs.policy.weights.items():
        np.testing.assert_allclose(ours.policy.weights[name], weight, 1e-4, 2e-6, err_msg=name)
    for key in ("policy_loss", "value_loss", "entropy", "approx_kl", "grad_norm"):
        assert found[-1][key] == pytest.approx(expected[-1][key], rel=1e-3, abs=1e-6)


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.integers(1, 20), st.integers(1, 5))
def test_the_shares_cover_each_minibatch_once_and_cut_only_where_they_may(flags, size, count):
    may_cut = np.array(flags)
    by_learner = [shares_of(may_cut, size, rank, count) for rank in range(count)]
    for number, shares in enumerate(zip(*by_learner, strict=True)):
        minibatch = range(len(flags))[number * size : (number + 1) * size]
        real = [share for share in shares if share.weight]
        assert [position for share in real for position in share.own] == list(minibatch)
        assert all(share.weight == len(share.own) / len(minibatch) for share in real)
        assert all(may_cut[share.own[0]] for share in real[1:])
        assert all(len(share.own) for share in shares)


@pytest.mark.slow
def test_two_learners_give_the_weights_of_one_with_images_an_lstm_and_a_last_minibatch_of_one():
    settings = {"lstm_hidden_size": 4, "sequence_length": 3, "features_dim": 8, "ent_coef": 0.01}
    assert_same_training(mixed_env, 66, 2, n_steps=33, batch_size=16, **settings)


@pytest.mark.slow
def test_three_learners_stop_together_at_target_kl():
    settings = {"batch_size": 8, "n_epochs": 20, "target_kl": 0.001, "learning_rate": 3e-3}
    assert_same_training("Pendulum-v1", 64, 3, **settings)


@pytest.mark.ray
def test_learners_on_ray_beside_a_worker_give_the_weights_of_one():
    assert_same_training("CartPole-v1", 64, 2, ray="local", batch_size=16, workers=1)


@pytest.mark.slow
def test_a_learner_that_is_killed_in_an_update_stops_the_run_with_a_checkpoint():
    class Fatal(torch.nn.Linear):
        def forward(self, x):
            is_second = torch.distributed.is_initialized() and torch.distributed.get_rank() == 1
            if is_second and os.path.exists("die"):  # noqa: PTH110
                os.kill(os.getpid(), signal.SIGKILL)
            return super().forward(x)

    def after_two_updates(agent, _):
        if agent.steps == 64:
            pids.extend(learner_pids(agent))
            sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
            assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}
            os.mkdir("die")  # noqa: PTH102

    pids = []
    with pytest.raises(WorkerError, match="learner 1 was killed by signal 9"):
        quick(encoder=Fatal(4, 4), n_learners=2).learn(320, callback=after_two_updates, out="run")
    assert len(pids) == 2
    assert not any(map(is_running, pids))
    resumed = quick(encoder=Fatal(4, 4), n_learners=1)
    assert [row["steps"] for row in train(resumed, 96, out="run", resume=True)] == [96]
    assert state_of(resumed).trainer_state.adam_steps == 6


@pytest.mark.slow
def test_an_error_in_one_learner_keeps_its_traceback():
    class Faulty(torch.nn.Linear):
        def forward(self, x):
            if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1:
                raise KeyError("the user's own")
            return super().forward(x)

    with pytest.raises(KeyError, match="the user's own") as caught:
        train(quick(encoder=Faulty(4, 4), n_learners=2), 32)
    assert "in learner 1" in str(caught.value.__cause__)


def test_what_several_learners_cannot_do_is_refused(monkeypatch):
    with pytest.raises(InputError, match="this run has n_learners=2"):
        quick(n_learners=2, learner="fused")
    with pytest.raises(InputError, match="Only PPO has it"):
        paceline.SAC("Pendulum-v1", n_learners=2)
    with pytest.raises(InputError, match="n_learners is for a single agent"):
        quick("mpe2.simple_v3:parallel_env", n_learners=2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(InputError, match="a GPU for each, but from cuda:1 on there are only 1"):
        train(quick(n_learners=2, device="cuda:1"), 32)
