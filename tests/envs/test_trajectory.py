"""`Trajectory.to_tensordict`, compared with TorchRL's own rollouts.

PyTorch and TorchRL are imported inside the functions, so that collecting this file stays fast.
"""

import gymnasium as gym
import pytest
from gymnasium import spaces
from toys import Sampled

from paceline import make, rollout

pytestmark = pytest.mark.slow

TIME_KEYS = ("time_step", "time_policy", "time_reset")
SEED = 4


def rollout_seeded_as_in_torchrl(name, steps):
    """TorchRL resets twice: with the seed in `set_seed`, and then without in its `rollout`."""
    env = make(name)
    env.reset(seed=SEED)
    env.action_space.seed(SEED)
    return rollout(env, lambda _: env.action_space.sample(), steps)


def replay_in_torchrl(env, actions):
    import torch
    from torchrl.envs import Timer, TransformedEnv

    remaining = iter(torch.as_tensor(actions))

    def policy(tensordict):
        return tensordict.set("action", next(remaining))

    env = TransformedEnv(env, Timer())
    env.set_seed(SEED, static_seed=True)
    return env.rollout(len(actions), policy, break_when_any_done=False)


def assert_same_tensordict(ours, theirs):
    """Everything must be equal but the times, which need only be zero in the same places."""
    import torch

    all_leaves = {"include_nested": True, "leaves_only": True}
    assert (ours.batch_size, ours.names) == (theirs.batch_size, theirs.names)
    assert set(ours.keys(**all_leaves)) == set(theirs.keys(**all_leaves))
    for key, expected in theirs.items(**all_leaves):
        assert ours[key].shape == expected.shape, key
        name = key if isinstance(key, str) else key[-1]
        if name in TIME_KEYS:
            assert ours[key].dtype == expected.dtype
            assert ((ours[key] == 0) == (expected == 0)).all(), key
        else:
            check_dtype = key != ("next", "reward")
            torch.testing.assert_close(ours[key], expected, check_dtype=check_dtype, msg=str(key))


@pytest.mark.parametrize(("name", "steps"), [("CartPole-v1", 80), ("Pendulum-v1", 210)])
def test_it_equals_torchrls_rollout_in_gymnasium(name, steps):
    from torchrl.envs import GymEnv, set_gym_backend

    data = rollout_seeded_as_in_torchrl(name, steps)
    with set_gym_backend("gymnasium"):
        theirs = replay_in_torchrl(GymEnv(name, categorical_action_encoding=True), data.actions)
    assert data.dones.any()
    assert_same_tensordict(data.to_tensordict(), theirs)


def test_it_equals_torchrls_rollout_in_dm_control():
    from torchrl.envs import DMControlEnv

    data = rollout_seeded_as_in_torchrl("dm_control/walker-walk", 30)
    theirs = replay_in_torchrl(DMControlEnv("walker", "walk"), data.actions)
    assert_same_tensordict(data.to_tensordict(), theirs)


def test_the_environments_axis_comes_first_and_a_tuple_gets_numbered_keys():
    space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (3,))])
    data = rollout(gym.vector.SyncVectorEnv([lambda: Sampled(space, space)] * 2), steps=9, seed=0)
    tensordict = data.to_tensordict()
    assert (tensordict.batch_size, tensordict.names) == ((2, 9), [None, "time"])
    second_env = tensordict["next", "observation", "1"][1].numpy()
    assert (second_env == data.next_observations[1][:, 1]).all()
    assert tensordict["valid"][0, :, 0].tolist() == data.valid[:, 0].tolist()
