"""What the hooks count, and what they leave alone."""

import multiprocessing
import queue

import cloudpickle
import gymnasium as gym
import pytest
from planted import Toy, loop

from paceline import profile


def test_a_step_counts_once_through_wrappers_vectors_mixins_and_skipped_frames():
    class Physics:
        def step(self, action):
            return Toy.step(self, action)

    class Mixed(Physics, Toy):
        pass

    def make_wrapped():
        return gym.wrappers.MaxAndSkipObservation(gym.wrappers.TimeLimit(Mixed(), 999), 4)

    single = make_wrapped()
    with profile() as account:
        vector = gym.wrappers.vector.ClipReward(gym.vector.SyncVectorEnv([make_wrapped] * 3), -1, 1)
        vector.reset()
        single.reset()
        for _ in range(5):
            vector.step([0, 0, 0])
            single.step(action=0)
            Mixed().step(0)
        with pytest.raises(ZeroDivisionError):
            Toy(lambda: 1 / 0).step(0)
    assert account.steps == 5 * (3 + 1 + 1)


def test_a_poll_that_does_not_block_is_not_a_wait():
    connection, _other_end = multiprocessing.Pipe()
    messages = multiprocessing.Queue()

    def poll(step):
        connection.poll(0.001 if step == 3 else 0)
        with pytest.raises(queue.Empty):
            messages.get_nowait()

    with profile() as account:
        loop(Toy(), 10, after_step=poll)
    assert account.phases["wait"].count == 1


def test_a_class_is_pickled_without_its_hooks():
    with profile() as account:

        class Local(gym.Env):
            def step(self, action):
                return action

        pickled = cloudpickle.dumps(Local())
        assert cloudpickle.loads(pickled).step(3) == 3
    assert b"paceline" not in pickled
    assert account.steps == 1
