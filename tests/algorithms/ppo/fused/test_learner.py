"""A second thread changes nothing that is losses_and_weights, whenever it joins and leaves."""

import math
import threading

import pytest
from toys import bits, quick, train, wait_until

from paceline.algorithms.ppo.fused.learner import FusedLearner
from paceline.kernels import pairing
from paceline.kernels.pairing import ThreadPair

LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")


@pytest.fixture
def pairs(monkeypatch):
    """Each update waits for its second thread, and keeps it however busy the machine is."""
    seen = []
    start_second = ThreadPair.start_second

    def start_second_and_wait(self, *arguments):
        ThreadPair._backoff_until = 0
        start_second(self, *arguments)
        wait_until(lambda: self.signals[pairing.SECOND])
        seen.append(self)

    monkeypatch.setattr(ThreadPair, "start_second", start_second_and_wait)
    monkeypatch.setattr(ThreadPair, "_backoff_until", 0)
    monkeypatch.setattr(pairing, "_TOLERATED_DELAY_S", math.inf)
    return seen


def losses_and_weights(threads, **settings):
    sizes = {"net_arch": {"pi": [48, 37], "vf": [19]}, "n_steps": 150, "n_epochs": 3}
    agent = quick("Pendulum-v1", threads=threads, **sizes, **settings)
    return [[row[name] for name in LOSSES] for row in train(agent, 600)], bits(agent)


@pytest.mark.parametrize("settings", [{}, {"target_kl": 1e-4}])
def test_two_threads_give_the_same_bits(pairs, settings):
    assert losses_and_weights(2, **settings) == losses_and_weights(1, **settings)
    assert len(pairs) == 4
    assert all(pair.signals[pairing.SECOND] > 3 for pair in pairs)


def test_a_second_thread_that_costs_time_leaves_during_the_update(pairs, monkeypatch):
    monkeypatch.setattr(pairing, "_TOLERATED_DELAY_S", -math.inf)
    assert losses_and_weights(2) == losses_and_weights(1)
    # The threads meet three times in a minibatch, so the second left after its first.
    assert [pair.signals[pairing.SECOND] for pair in pairs] == [4] * 4


def test_one_thread_does_the_work_if_no_other_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(ThreadPair, "_backoff_until", 0)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert losses_and_weights(2) == losses_and_weights(1)


def test_an_interrupted_update_leaves_no_thread(pairs, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    update = FusedLearner.update
    before = threading.enumerate()
    monkeypatch.setattr(FusedLearner, "update", lambda *given: update(*given[:-1], interrupt))
    with pytest.raises(KeyboardInterrupt):
        losses_and_weights(2)
    assert len(pairs) == 1
    assert threading.enumerate() == before
