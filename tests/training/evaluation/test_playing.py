"""`evaluate`, which plays episodes with the current policy."""

import gymnasium as gym
import pytest
from toys import Counter, quick, train

from paceline import make
from paceline.training.evaluation import playing


def test_evaluation_gives_each_environment_of_a_vector_its_share():
    env = gym.vector.SyncVectorEnv([lambda: Counter(2), lambda: Counter(100)])
    result = quick(Counter).evaluate(4, env=env)
    assert sorted(result.returns) == [2, 2, 100, 100]
    assert result.std_return == 49
    assert result.mean_length == 51


def test_evaluation_truncates_an_endless_episode(monkeypatch):
    monkeypatch.setattr(playing, "_MAX_EPISODE_STEPS", 130)
    with pytest.warns(UserWarning, match="had not ended after 130 steps"):
        assert quick(lambda: Counter(10**9)).evaluate(2).returns == (130, 130)
    assert quick(lambda: Counter(10**9)).evaluate(1, max_episode_steps=200).returns == (200,)


def test_evaluating_on_the_training_instance_does_not_spoil_its_returns():
    agent = quick(Counter())
    train(agent, 32)
    agent.evaluate(1)
    assert train(agent, 32)[0]["mean_return"] == 5
    with pytest.raises(ValueError, match="Pass env= another one"):
        agent.learn(32, callback=lambda *_: agent.evaluate(1))


def test_frame_settings_are_applied_once_to_an_environment_that_make_has_wrapped():
    frames = {"frame_skip": 4, "frame_stack": 2}
    agent = quick("Pendulum-v1", **frames)
    for env in ("Pendulum-v1", make("Pendulum-v1", **frames)):
        assert agent.evaluate(1, env=env).mean_length == 50
    with pytest.raises(ValueError, match="already has frame_skip=2"):
        agent.evaluate(1, env=make("Pendulum-v1", frame_skip=2))
