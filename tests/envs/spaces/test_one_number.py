"""A `Box` of one value takes a number, and an array of any shape that holds one."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import quick, train

from paceline import rollout

FORMS = {
    "float": float,
    "NumPy float": np.float64,
    "nested list": lambda number: [[number]],
    "(1, 1)": lambda number: np.full((1, 1), number),
}
ONE = spaces.Box(0, 9, (1,))


class Counting(gym.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, form, in_dict=False):
        self.form = form
        self.in_dict = in_dict
        self.observation_space = spaces.Dict(a=ONE, b=spaces.Box(0, 1, (2,))) if in_dict else ONE

    def observe(self):
        return {"a": self.form(self.t), "b": np.ones(2)} if self.in_dict else self.form(self.t)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        return self.observe(), float(action), False, self.t == 3, {}


@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_it_trains_and_acts_as_on_the_exact_shape(form, in_dict):
    exact = quick(Counting(lambda number: np.array([number]), in_dict))
    loose = quick(Counting(FORMS[form], in_dict))
    assert train(loose, 64)[-1]["value_loss"] == train(exact, 64)[-1]["value_loss"]
    observations = rollout(Counting(FORMS[form], in_dict), loose, 4).observations
    assert (observations["a"] if in_dict else observations).tolist() == [[0], [1], [2], [0]]


@pytest.mark.parametrize("form", FORMS)
def test_frames_of_it_can_be_stacked(form):
    exact = quick(Counting(lambda number: np.array([number])), frame_stack=2)
    loose = quick(Counting(FORMS[form]), frame_stack=2)
    assert train(loose, 64)[-1]["value_loss"] == train(exact, 64)[-1]["value_loss"]


@pytest.mark.parametrize("n_envs", [None, 2])
def test_the_environment_gets_such_an_action_in_the_shape_of_its_space(n_envs):
    def torques(action):
        env = gym.make_vec("Pendulum-v1", n_envs) if n_envs else "Pendulum-v1"
        return rollout(env, lambda _: action, 3, seed=1).next_observations

    loose = np.full(n_envs, 0.5) if n_envs else 0.5
    assert np.array_equal(torques(loose), torques(np.float32(loose)[..., None]))


@pytest.mark.parametrize(
    ("value", "message"), [(None, "is None"), ([1, 2], r"has shape \(2,\)"), ("far", "is 'far'")]
)
def test_anything_but_one_number_is_still_refused(value, message):
    with pytest.raises(ValueError, match=f"observation {message}"):
        train(quick(Counting(lambda _: value)), 32)
