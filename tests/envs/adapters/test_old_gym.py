import gym as old_gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from toys import Counter, OldCounter

from paceline import Timer, make, rollout


def test_an_environment_of_gym_itself_is_seeded_and_time_limited():
    first = rollout(old_gym.make("Pendulum-v1"), steps=201, seed=3)
    second = rollout(old_gym.make("Pendulum-v1"), steps=201, seed=3)
    assert (first.observations == second.observations).all()
    assert first.truncated.nonzero()[0].tolist() == [199]
    assert not first.terminated.any()


@pytest.mark.filterwarnings("ignore:.*(Box observation space|Official support for the `seed`)")
def test_an_environment_of_gym_itself_passes_gymnasiums_checker():
    env = make(old_gym.make("CartPole-v1"))
    env.action_space.seed(0)
    check_env(env, skip_render_check=True, skip_close_check=True)


def test_the_seed_method_and_the_render_mode_argument_are_used():
    class Drawing(OldCounter):
        render_mode = "rgb_array"

        def render(self, mode="human"):
            return [np.full((2, 2, 3), mode == "rgb_array")]

    env = make(Drawing())
    assert env.reset(seed=7)[1] == {}
    assert env.unwrapped.env.seeded == 7
    assert env.render().shape == (2, 2, 3)
    assert env.render().all()


def test_an_observation_that_ends_in_a_dict_is_not_mistaken_for_one_with_info():
    class Paired(OldCounter):
        observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))])

        def reset(self):
            return 1, {"a": 0}

    assert make(Paired).reset() == ((1, {"a": 0}), {})


def test_a_reset_without_options_works_beneath_wrappers():
    class WithoutOptions(Counter):
        def reset(self, seed=None):
            return super().reset(seed=seed)

    env = Timer(make(WithoutOptions, max_episode_steps=3))
    assert len(rollout(env, stop_at_done=True, seed=0)) == 3
