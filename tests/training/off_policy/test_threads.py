"""A second thread changes nothing that is learned, whenever it joins and leaves."""

import math
import threading

import pytest
from gymnasium import spaces
from off_policy import OFF_POLICY, Diary, learned_arrays, small
from toys import train

from paceline import DQN, SAC
from paceline.kernels import pairing
from paceline.kernels.pairing import ThreadPair
from paceline.training.off_policy import threads
from paceline.training.off_policy.learner import Learner


@pytest.fixture
def pairs(monkeypatch):
    """A second thread starts for any amount of work, and stays however busy the machine is."""
    seen = []
    start_second = ThreadPair.start_second

    def start_second_anyway(self, *arguments):
        ThreadPair._backoff_until = 0
        start_second(self, *arguments)
        seen.append(self)

    monkeypatch.setattr(ThreadPair, "start_second", start_second_anyway)
    monkeypatch.setattr(ThreadPair, "_backoff_until", 0)
    monkeypatch.setattr(pairing, "_TOLERATED_DELAY_S", math.inf)
    monkeypatch.setattr(threads, "_MIN_WORK_FOR_A_START_S", 0)
    return seen


def learned(algorithm, n_threads, batch_size=100):
    """The losses and the bytes of every array, after 15 updates."""
    env = Diary(spaces.Discrete(3) if algorithm is DQN else spaces.Box(-1, 1, (3,)))
    own = {"max_grad_norm": 0.1} if algorithm is DQN else {"policy_delay": 2}
    counts = {"learning_starts": 40, "train_freq": 4, "gradient_steps": 5, "n_steps": 2}
    sizes = {"net_arch": [48, 37], "batch_size": batch_size}
    agent = small(algorithm, env, threads=n_threads, **own, **counts, **sizes)
    (row,) = train(agent, 52)
    losses = {key: value for key, value in row.items() if key.endswith("loss")}
    return losses, {name: array.tobytes() for name, array in learned_arrays(agent).items()}


@pytest.mark.parametrize("batch_size", [1, 100, 300])
@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_two_threads_give_the_same_bits(pairs, algorithm, batch_size):
    alone = learned(algorithm, 1, batch_size)
    assert not pairs
    assert learned(algorithm, 2, batch_size) == alone
    # The second thread counts its barriers: two or more in each update but the first.
    assert sum(pair.signals[pairing.SECOND] for pair in pairs) >= 2 * 14


def test_a_second_thread_that_costs_time_leaves_after_its_call(pairs, monkeypatch):
    monkeypatch.setattr(pairing, "_TOLERATED_DELAY_S", -math.inf)
    assert learned(SAC, 2) == learned(SAC, 1)
    assert len(pairs) >= 3


@pytest.mark.parametrize(("stepping_s", "stays"), [(10.0, False), (0.1, True)])
def test_the_second_thread_outlasts_a_pause_only_if_steps_are_quicker_than_updates(
    pairs, monkeypatch, stepping_s, stays
):
    """Each pause takes 0.3 s on a made-up clock, and so needs several calls."""
    now = 0.0

    def kernel(signals, thread, _is_paired):
        nonlocal now
        if thread == pairing.FIRST:
            now += 0.01 * (signals[pairing.STOP] - signals[pairing.START])
        return 0.0

    monkeypatch.setattr(threads, "perf_counter", lambda: now)
    update_threads = threads.UpdateThreads(kernel, 2)
    done = 0
    for stop in (30, 60, 90):
        now += stepping_s
        while done < stop:
            done, _ = update_threads.run(done, stop)
        assert (pairs[-1].thread is not None) == stays
    update_threads.rest()


def test_one_thread_does_the_work_if_no_other_can_start(pairs, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert learned(SAC, 2) == learned(SAC, 1)
    assert pairs


def test_an_interrupted_interval_leaves_no_thread(pairs, monkeypatch):
    update = Learner.update

    def update_and_interrupt(*arguments):
        update(*arguments)
        raise KeyboardInterrupt

    before = threading.enumerate()
    monkeypatch.setattr(Learner, "update", update_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        learned(SAC, 2)
    assert pairs
    assert threading.enumerate() == before
