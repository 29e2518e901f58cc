"""`env_parameters` in environments other than Unity's, and how lessons advance."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import quick, train

import paceline
from paceline import DQN, PPO
from paceline.base.errors import InputError
from paceline.settings.common import Settings
from paceline.settings.unity.parameters import env_parameters, samplers_of
from paceline.training.curriculum import Curriculum
from paceline.training.state import FinishedEpisodes


class Paid(gym.Env):
    """An episode has four steps, and its return is the parameter `wage`."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def set_env_parameters(self, samplers):
        self.samplers = samplers

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wage, self.steps = self.samplers["wage"](self.np_random), 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), self.wage / 4, self.steps == 4, False, {}


def sampler(kind, **numbers):
    return {"sampler_type": kind, "sampler_parameters": numbers}


def lessons(*values, **criteria):
    return {"curriculum": [{"value": each, "completion_criteria": criteria} for each in values]}


def test_an_ml_agents_file_takes_any_environment_through_its_lessons():
    wage = lessons(1, 2, 3, behavior="A", threshold=0.5, min_lesson_length=12)
    keys = "{buffer_size: 32, batch_size: 32, hidden_units: 4}"
    Path("a.yaml").write_text(f"behaviors: {{A: {keys}}}\nenvironment_parameters: {{wage: {wage}}}")
    agent = PPO(Paid, config="a.yaml", eval_every=32, eval_episodes=1)
    rows = train(agent, 192, out="run")
    assert [row["lesson/wage"] for row in rows] == [0, 0, 1, 1, 2, 2]
    assert [row["eval_mean_return"] for row in rows] == [1, 2, 2, 3, 3, 3]
    assert paceline.load("run").evaluate(1, env=Paid).mean_return == 3
    (row,) = train(PPO(Paid), 224, out="run", resume=True)
    assert row["lesson/wage"] == 2


def test_a_lesson_that_begins_as_training_stops_is_played_next():
    agent = quick(Paid, env_parameters={"wage": lessons(1, 5, require_reset=True)})
    agent.learn(64, callback=lambda *_: False, progress=False)
    train(agent, 32)
    assert agent._session.state.episodes.returns == (1,) * 8 + (5,) * 8


def test_an_off_policy_run_follows_its_progress():
    wage = lessons(1, 2, measure="progress", threshold=0.5, require_reset=True)
    rows = train(DQN(Paid, env_parameters={"wage": wage}, learning_starts=10**6), 6000)
    assert [row["mean_return"] for row in rows] == [1, 1, 2]


@pytest.mark.slow
def test_workers_draw_the_same_values():
    given = {"env_parameters": {"wage": sampler("gaussian", mean=3)}, "n_envs": 2}
    returns = []
    for workers in (0, 2):
        with quick(Paid, workers=workers, **given) as agent:
            train(agent, 64)
            returns.append(agent._session.state.episodes.returns)
    assert returns[0] == returns[1]
    assert len(set(returns[0])) == 16


@pytest.mark.slow
def test_with_overlap_a_rollout_counts_for_the_lesson_that_it_was_played_in():
    with quick(
        Paid, overlap=True, env_parameters={"wage": lessons(1, 0, 5, threshold=0.5)}
    ) as agent:
        rows = train(agent, 160)
    assert [row["lesson/wage"] for row in rows] == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("env", ["CartPole-v1", gym.make_vec("CartPole-v1", 2, "sync")])
def test_an_environment_without_the_method_is_refused_before_anything_is_written(env):
    with pytest.raises(InputError, match=r"gives mass, but .* no method set_env_parameters"):
        train(quick(env, env_parameters="mass=2"), 64, out="run")
    assert not Path("run/config.yaml").exists()


@pytest.mark.parametrize(
    ("given", "mean", "std"),
    [
        (2, 2, 0),
        (sampler("constant", value=-1), -1, 0),
        (sampler("uniform", min_value=1, max_value=4), 2.5, 0.866),
        (sampler("gaussian", mean=2, st_dev=3), 2, 3),
        (sampler("multirangeuniform", intervals=[[0, 1], [10, 13]]), 8.75, 4.82),
        (sampler("multirangeuniform", intervals=[[2, 2]]), 2, 0),
    ],
)
def test_samplers_have_their_distributions(given, mean, std):
    draw = samplers_of(env_parameters({"x": given}), {})["x"]
    rng = np.random.default_rng(0)
    values = np.array([draw(rng) for _ in range(4000)])
    assert (values.mean(), values.std()) == pytest.approx((mean, std), abs=0.05 * std)


def iterations_until_complete(iterations, **criteria):
    curriculum = Curriculum(
        Settings(env_parameters=env_parameters({"x": lessons(0, 1, **criteria)}))
    )
    for number, episodes in enumerate(iterations, 1):
        owners = [("agent", policy) for policy, _ in episodes]
        returns = np.array([value for _, value in episodes], float)
        finished = FinishedEpisodes(None, None, returns, None, None, owners)
        if curriculum.advance({}, finished, number / len(iterations)).lessons:
            return number
    return None


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({"threshold": 0.9, "signal_smoothing": False}, 2),
        ({"threshold": 0.9}, 3),
        ({"threshold": 0.9, "signal_smoothing": False, "min_lesson_length": 5}, 4),
        ({"threshold": 5, "behavior": "B"}, 1),
        ({"threshold": 1, "signal_smoothing": False}, None),
        ({"threshold": 0.25, "measure": "progress"}, 2),
        ({"threshold": 0, "measure": "progress", "min_lesson_length": 5}, 3),
    ],
)
def test_a_lesson_ends_when_its_measure_passes_the_threshold(criteria, expected):
    iterations = [[("A", 0), ("B", 9)], *[[("A", 1), ("A", 1)]] * 3]
    assert iterations_until_complete(iterations, **{"behavior": "A", **criteria}) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("heavy", "x='heavy' is not valid"),
        ({"sampler_type": "uniform"}, "sampler_type and sampler_parameters"),
        (sampler("gausian"), "Did you mean 'gaussian'"),
        (sampler("uniform", min_value=2), "min_value above its max_value"),
        (sampler("uniform", mean=2), "has no key 'mean'"),
        (sampler("multirangeuniform", intervals=[[2, 1]]), r"pairs \[low, high\]"),
        ({"curriculum": {"name": "A"}}, "must be a list"),
        (
            {"curriculum": [{"value": 1}, {"value": 2}]},
            r"curriculum\[0\] needs completion_criteria",
        ),
        (lessons(1, 2, measure="progress", threshold=2), "threshold=2.0 is not valid"),
        (lessons(*range(101)), "1 to 100 lessons"),
    ],
)
def test_a_wrong_parameter_says_where(given, message):
    with pytest.raises(InputError, match=message):
        quick(env_parameters={"x": given})


WORDS = st.sampled_from(
    [
        *("curriculum", "value", "name", "completion_criteria", "threshold", "measure", "seed"),
        *("sampler_type", "sampler_parameters", "uniform", "multirangeuniform", "intervals"),
    ]
)
TREES = st.recursive(
    st.none() | st.integers(-2, 3) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(TREES | TREES.map(lambda tree: lessons(tree, 1)))
def test_any_tree_is_refused_or_reads_back_as_itself(tree):
    try:
        parsed = env_parameters({"x": tree})
    except InputError as error:
        assert str(error).startswith("x")  # noqa: PT017
    else:
        assert env_parameters(parsed) == parsed
        assert np.isfinite(samplers_of(parsed, {})["x"](np.random.default_rng(0)))
