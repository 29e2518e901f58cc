"""A second thread changes nothing but the time, whenever it comes and goes."""

import math
import threading

import pytest
from toys import bits, quick, train, wait_until

from paceline.ppo.fused import pairing
from paceline.ppo.fused.learner import FusedLearner
from paceline.ppo.fused.pairing import Pair

LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")


@pytest.fixture
def pairs(monkeypatch):
    """Each update waits for its second thread, and keeps it however busy the machine is."""
    seen, invite = [], Pair.invite

    def invite_and_wait(self, *arguments):
        Pair._rests_until = 0
        invite(self, *arguments)
        wait_until(lambda: self.signals[pairing.SECOND])
        seen.append(self)

    monkeypatch.setattr(Pair, "invite", invite_and_wait)
    monkeypatch.setattr(Pair, "_rests_until", 0)
    monkeypatch.setattr(pairing, "_PATIENCE_S", math.inf)
    return seen


def learned(threads, **settings):
    sizes = {"net_arch": {"pi": [48, 37], "vf": [19]}, "n_steps": 150, "n_epochs": 3}
    agent = quick("Pendulum-v1", threads=threads, **sizes, **settings)
    return [[row[name] for name in LOSSES] for row in train(agent, 600)], bits(agent)


@pytest.mark.parametrize("settings", [{}, {"target_kl": 1e-4}])
def test_two_threads_give_the_same_bits(pairs, settings):
    assert learned(2, **settings) == learned(1, **settings)
    assert [pair.signals[pairing.SECOND] > 3 for pair in pairs] == [True] * 4


def test_a_second_thread_that_costs_time_leaves_and_stays_away(pairs, monkeypatch):
    monkeypatch.setattr(pairing, "_PATIENCE_S", -math.inf)
    assert learned(2) == learned(1)
    assert [pair.signals[pairing.SECOND] for pair in pairs] == [4] * 4  # Three a minibatch.
    monkeypatch.undo()
    monkeypatch.setattr(Pair, "_rests_until", 0)
    (late := Pair()).invite(lambda: None, alone_s=-10)
    late.note_minibatch(pairing.perf_counter())
    (later := Pair()).invite(lambda: None, alone_s=1)
    assert (late.thread, later.thread) == (None, None)
    assert Pair._rests_until < pairing.perf_counter() + 10


def test_one_thread_does_the_work_if_no_other_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(Pair, "_rests_until", 0)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert learned(2) == learned(1)


def test_an_interrupted_update_leaves_no_thread(pairs, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    update, before = FusedLearner.update, threading.enumerate()
    monkeypatch.setattr(FusedLearner, "update", lambda *given: update(*given[:-1], interrupt))
    with pytest.raises(KeyboardInterrupt):
        learned(2)
    assert (len(pairs), threading.enumerate()) == (1, before)
