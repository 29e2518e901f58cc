import pytest
from gymnasium.utils.env_checker import check_env
from toys import Counter, Faulty, replacing

from paceline import make, rollout

NEEDS_DM_CONTROL = [pytest.mark.slow, pytest.mark.extras]


def test_frame_skip_sums_rewards_and_stops_at_the_end():
    no_reward_in_step_2 = Faulty(replacing(1, None), at=2)
    data = rollout(make(no_reward_in_step_2, frame_skip=3), stop_at_done=True, seed=0)
    assert data.rewards.tolist() == [2, 2]
    assert data.next_observations[:, 0].tolist() == [3, 5]


def test_frame_stack_puts_the_latest_frame_last_and_forgets_the_episode_before():
    data = rollout(make(Counter(3), frame_stack=3), steps=4, seed=0)
    assert data.observations[..., 0].tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 0, 0]]


@pytest.mark.parametrize(
    "env",
    [
        "Pendulum-v1",
        lambda: Counter(999),
        pytest.param("dm_control/lqr-lqr_2_1", marks=NEEDS_DM_CONTROL),
    ],
)
def test_max_episode_steps_counts_simulator_steps_and_replaces_a_registered_limit(env):
    data = rollout(make(env, max_episode_steps=300, frame_skip=2), stop_at_done=True, seed=0)
    assert len(data) == 150
    assert data.truncated[-1]


@pytest.mark.filterwarnings("ignore:.*(Box observation space|unwrapped version|symmetric)")
@pytest.mark.parametrize(
    "name", ["CartPole-v1", pytest.param("dm_control/walker-walk-v0", marks=NEEDS_DM_CONTROL)]
)
def test_wrapped_environments_pass_gymnasiums_checker(name):
    env = make(name, frame_skip=2, frame_stack=2, max_episode_steps=50)
    env.action_space.seed(0)
    check_env(env, skip_render_check=True)
