"""An agent close_counts the environments that it made, and no others."""

import gc

import pytest
from toys import Counter, Faulty, quick, train


class Factory:
    """Makes environments, and keeps them so that a test can count how often each was closed."""

    def __init__(self, make=Counter):
        self.make = make
        self.made = []

    def __call__(self):
        self.made.append(self.make())
        return self.made[-1]

    @property
    def close_counts(self):
        return [env.closed for env in self.made]


def test_exactly_n_envs_are_made_and_then_closed():
    factory = Factory()
    with quick(factory, n_envs=3) as agent:
        train(agent, 96)
        train(agent, 96, out="run", resume=True)
        assert factory.close_counts == [0, 0, 0]
    assert factory.close_counts == [1, 1, 1]


def test_environments_are_closed_when_the_agent_is_discarded():
    factory = Factory()
    gc.disable()
    try:
        result = quick(factory, n_envs=2).learn(64, progress=False)
    finally:
        gc.enable()
    assert result.steps == 64
    assert factory.close_counts == [1, 1]


def test_environments_are_closed_after_an_error_which_keeps_its_traceback():
    factory = Factory(lambda: Faulty(lambda _: 1 / 0))
    agent = quick(factory, n_envs=2)
    with pytest.raises(ZeroDivisionError) as caught:
        train(agent, 64)
    assert caught.value.__notes__ == ["In Factory (environment 0), step 3"]
    assert factory.close_counts == [1, 1]


def test_environments_are_closed_when_making_a_later_one_fails():
    factory = Factory(lambda: Counter() if len(factory.made) < 2 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        quick(factory, n_envs=3)
    assert factory.close_counts == [1, 1]


def test_an_environment_that_was_passed_in_stays_open():
    env = Faulty(lambda _: 1 / 0, at=40)
    with pytest.raises(ZeroDivisionError), quick(env) as agent:
        train(agent, 64)
    agent.evaluate(1)
    assert env.closed == 0
