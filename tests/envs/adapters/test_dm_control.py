"""The tasks of dm_control, made by name. Each test loads MuJoCo, which is slow."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import quick, train

from paceline import make, rollout

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*(Box observation space|render modes|symmetric)"),
]


def trains(env, **settings):
    rows = train(quick(env, n_steps=8, batch_size=8, **settings), 8)
    return np.isfinite(rows[0]["value_loss"])


def test_every_task_passes_gymnasiums_checker_and_trains(subtests):
    from dm_control import suite

    for domain, task in suite.ALL_TASKS:
        name = f"dm_control/{domain}-{task}"
        with subtests.test(name), make(name) as env:
            env.action_space.seed(0)
            check_env(env)
            assert trains(env)


def test_a_task_gives_the_same_episode_as_dm_control_with_the_same_seed():
    from dm_control import suite

    data = rollout("dm_control/cartpole-swingup", steps=1001, seed=5)
    original = suite.load("cartpole", "swingup", task_kwargs={"random": 5})
    assert (original.reset().observation["position"] == data.observations["position"][0]).all()
    rewards = [original.step(action).reward for action in data.actions[:1000]]
    assert rewards == data.rewards[:1000].tolist()
    assert data.truncated.nonzero()[0].tolist() == [999]
    assert not data.terminated.any()


def test_a_task_can_observe_pixels():
    options = {"pixels": True, "height": 24, "width": 32}
    with make("dm_control/cartpole-swingup", render_mode="rgb_array", **options) as env:
        env.action_space.seed(0)
        check_env(env)
        frame, _ = env.reset(seed=0)
    assert (frame.shape, frame.dtype) == ((24, 32, 3), np.uint8)
    assert frame.std() > 5
    assert trains("dm_control/cartpole-swingup", env_kwargs=options, frame_stack=2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dm_control/cheeta-run", {}, "Did you mean 'dm_control/cheetah-run'"),
        ("dm_control/cheetah-run", {"pixel": True}, "Did you mean 'pixels'"),
    ],
)
def test_bad_input(name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)
