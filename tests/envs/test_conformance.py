"""One test of behaviour that every adapter passes, and what the dialects' faults must say."""

import functools

import gym as old_gym
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from toys import (
    Counter,
    DmCounter,
    Faulty,
    OldCounter,
    Sampled,
    bits,
    quick,
    replacing,
    state_of,
    train,
)

from paceline import Timer, make, rollout


class RealOldGym(OldCounter, old_gym.Env):
    observation_space = old_gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = old_gym.spaces.Discrete(2)


class HalfPorted(OldCounter, gym.Env):
    """Inherits from Gymnasium, but keeps the old interface."""


def vector(kind, *arguments, **options):
    return lambda **ending: kind([functools.partial(Counter, **ending)] * 2, *arguments, **options)


DIALECTS = {
    "gymnasium": Counter,
    "old gym": RealOldGym,
    "old gym, duck-typed": OldCounter,
    "old gym, half ported": HalfPorted,
    "dm_env": DmCounter,
    **{mode.name: vector(SyncVectorEnv, autoreset_mode=mode, copy=False) for mode in AutoresetMode},
    **{
        f"async {mode.name}": vector(AsyncVectorEnv, autoreset_mode=mode, context="fork")
        for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
    },
    "DummyVecEnv": vector(DummyVecEnv),
    "SubprocVecEnv": vector(SubprocVecEnv, "fork"),
}
ENDINGS = {"terminated": {}, "truncated": {"terminated": False, "truncated": True}}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_rollout(dialect, ending):
    data = rollout(lambda: Timer(DIALECTS[dialect](length=3, **ENDINGS[ending])), steps=12, seed=0)

    def real(array):
        return (array[:, -1][data.valid[:, -1]] if data.valid.ndim == 2 else array)[:9].tolist()

    assert real(data.observations) == [[t, episode] for episode in range(3) for t in range(3)]
    assert real(data.next_observations) == [[t, episode] for episode in range(3) for t in (1, 2, 3)]
    assert real(data.rewards) == [1] * 9
    assert real(getattr(data, ending)) == real(data.dones) == [False, False, True] * 3
    assert not (data.terminated & data.truncated).any()
    assert [each != 0 for each in real(data.time_reset)] == [True, False, False] * 3
    assert min(real(data.time_step) + real(data.time_policy)) > 0
    assert data.valid.all() == ("NEXT_STEP" not in dialect)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_training(dialect, ending):
    """Made-up transitions reach no step count, return, normaliser or loss."""
    source = functools.partial(DIALECTS[dialect], length=4, **ENDINGS[ending])
    with quick(
        source, normalize_obs=True, n_steps=40, batch_size=1, n_epochs=1, learning_rate=0
    ) as agent:
        rows = train(agent, 160)
        assert agent.evaluate(3).returns == (4, 4, 4)
    state = state_of(agent)
    assert (rows[-1]["steps"], rows[-1]["episodes"]) == (160, 40)
    assert (rows[-1]["mean_return"], rows[-1]["mean_length"]) == (4, 4)
    assert state.adam.steps == state.policy.normalizer.count == 160
    assert state.policy.normalizer.mean[0] == pytest.approx(1.5)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_make_returns_gymnasiums_own_kind(dialect):
    env = make(DIALECTS[dialect])
    assert isinstance(env, gym.Env | VectorEnv)
    assert env.reset(seed=0)[0] in env.observation_space
    assert env.step(env.action_space.sample())[0] in env.observation_space
    env.close()


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
def test_a_vector_learns_the_same_bits_as_its_environments_alone(mode):
    env = gym.make_vec("Pendulum-v1", 3, "sync", {"autoreset_mode": mode}, max_episode_steps=20)
    together, alone = quick(env), quick("Pendulum-v1", n_envs=3, max_episode_steps=20)
    for agent in (together, alone):
        train(agent, 500)
    assert bits(together) == bits(alone)


def test_time_limits_bootstrap_alike_in_every_vector_mode():
    """With episodes of one step and one minibatch, only the made-up rows differ between modes."""

    def losses(dialect, n_steps):
        env = DIALECTS[dialect](length=1, **ENDINGS["truncated"])
        return train(quick(env, n_steps=n_steps, batch_size=32, n_epochs=1), 32)[0]["value_loss"]

    expected = losses("DISABLED", 16)
    assert [losses("SAME_STEP", 16), losses("DummyVecEnv", 16), losses("NEXT_STEP", 32)] == [
        expected
    ] * 3


def test_a_native_vector_environment_learns():
    env = gym.make_vec("CartPole-v1", 8, "vector_entry_point")
    result = quick(env, net_arch=[32], n_steps=64, learning_rate=3e-3).learn(20_001, progress=False)
    assert 20_001 <= result.steps < 20_009
    assert result.mean_return > 100
    assert "resets is unknown" in str(result.profile)


def test_the_mode_is_read_from_the_environment_before_its_shared_metadata():
    env = DIALECTS["SAME_STEP"]()
    env.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    assert rollout(env, steps=12).valid.all()


@pytest.mark.parametrize("kind", [SyncVectorEnv, DummyVecEnv])
def test_vectors_take_nested_observations(kind):
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(-1, 1, (2,)))
    env = kind(
        [lambda: gym.wrappers.TimeLimit(Sampled(space, spaces.MultiDiscrete([2, 3])), 4)] * 2
    )
    assert np.isfinite(train(quick(env), 128)[0]["value_loss"])
    assert rollout(env, steps=9).next_observations["b"].shape == (9, 2, 2)


def test_real_old_gym_is_seeded_and_time_limited():
    first, second = (rollout(old_gym.make("Pendulum-v1"), steps=201, seed=3) for _ in range(2))
    assert (first.observations == second.observations).all()
    assert (first.truncated.nonzero()[0].tolist(), first.terminated.any()) == ([199], False)
    check_env(make(old_gym.make("CartPole-v1")), skip_render_check=True, skip_close_check=True)


def test_old_gyms_seed_method_and_frames():
    class Drawing(OldCounter):
        render_mode = "rgb_array"

        def render(self, mode="human"):
            return [np.full((2, 2, 3), mode == "rgb_array")]

    env = make(Drawing())
    assert env.reset(seed=7)[1] == {}
    assert env.unwrapped.env.seeded == 7
    assert env.render().shape == (2, 2, 3)
    assert env.render().all()


def test_a_bare_observation_that_looks_like_a_pair_with_info():
    class Paired(OldCounter):
        observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))])

        def reset(self):
            return 1, {"a": 0}

    assert make(Paired).reset() == ((1, {"a": 0}), {})


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            replacing(0, np.zeros(3)),
            r"observation has shape \(3,\), but its space has shape \(2,\)",
        ),
        (replacing(0, np.zeros(1)), r"observation has shape \(1,\)"),
        (replacing(0, np.zeros((1, 2))), r"observation has shape \(1, 2\)"),
        (replacing(0, 0.5), r"observation has shape \(\)"),
        (replacing(0, np.float32(0.5)), r"observation has shape \(\)"),
        (replacing(0, None), "observation is None"),
        (replacing(0, {"a": 1}), "observation is {'a': 1}"),
        (replacing(1, np.ones(2)), r"reward is array\(\[1., 1.\]\), but one value"),
        (replacing(1, "1"), "reward is '1'"),
        (replacing(2, np.ones(2)), "terminated is array"),
        (lambda result: result[:4], "step returned 4 values, but 5 values were expected"),
        (lambda _: None, "step returned None"),
    ],
)
@pytest.mark.parametrize(
    "use", [lambda env: train(quick(env), 32), rollout], ids=["learn", "rollout"]
)
def test_a_malformed_step_names_the_environment_the_step_and_the_expectation(use, fault, message):
    with pytest.raises(ValueError, match=f"^Faulty.*, step 3: {message}"):
        use(Faulty(fault))


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"a": 0}, r"observation has no key 'b'"),
        ({"a": 3, "b": (0, [0, 0])}, r"observation\['a'\] is 3.0, but must be whole, from 0 to 2"),
        ({"a": -1, "b": (0, [0, 0])}, r"observation\['a'\] is -1.0"),
        ({"a": 0.5, "b": (0, [0, 0])}, r"observation\['a'\] is 0.5"),
        ({"a": 0, "b": (0, [0, 2])}, r"observation\['b'\]\[1\] is \[0.0, 2.0\]"),
        ({"a": 0, "b": ([0], [0, 0])}, r"observation\['b'\]\[0\] has shape \(1,\)"),
        ({"a": 0, "b": (0,)}, r"observation\['b'\] is \(0,\), but a tuple of 2"),
    ],
)
def test_a_malformed_nested_observation_is_named_by_its_key(observation, message):
    class Nested(Counter):
        observation_space = spaces.Dict(
            a=spaces.Discrete(3),
            b=spaces.Tuple([spaces.Box(0, 1, ()), spaces.MultiDiscrete([2, 2])]),
        )

        def observe(self):
            return observation

    with pytest.raises(ValueError, match=f"first reset: {message}"):
        train(quick(Nested), 32)


def test_malformed_results_of_other_dialects():
    class Short(OldCounter):
        def step(self, action):
            return super().step(action)[:3]

    class Bare(Counter):
        def reset(self, *, seed=None, options=None):
            return super().reset()[0]

    class NoTimeStep(DmCounter):
        def step(self, action):
            return 1.0

    class Flat(gym.vector.VectorObservationWrapper):
        def observations(self, observations):
            return observations[0]

    for env, message in [
        (Short, "step 1: step returned 3 values, but 4 values"),
        (Bare, "first reset: reset returned array"),
        (NoTimeStep, "step 1: step returned 1.0, but a TimeStep"),
        (
            Flat(DIALECTS["NEXT_STEP"]()),
            r"observation has shape \(2,\), but its space has shape \(2, 2\)",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            train(quick(env), 32)


@pytest.mark.parametrize(
    "wrap",
    [Timer, lambda env: make(env, max_episode_steps=9), lambda env: SyncVectorEnv([lambda: env])],
)
def test_a_wrong_number_of_values_is_explained_beneath_a_wrapper(wrap):
    with pytest.raises(ValueError, match=r"step 3: step must return 5 values.*got 4"):
        train(quick(wrap(Faulty(lambda result: result[:4]))), 32)


def test_a_reset_without_options_works_beneath_wrappers():
    class Plain(Counter):
        def reset(self, seed=None):
            return super().reset(seed=seed)

    assert len(rollout(Timer(make(Plain, max_episode_steps=3)), stop_at_done=True)) == 3


def test_sb3_infos_of_different_lengths():
    env = make(
        DummyVecEnv(
            [lambda n=n: Faulty(replacing(4, {"hits": np.ones(n), "n": n}), 1) for n in (2, 3)]
        )
    )
    env.reset()
    info = env.step(np.zeros(2, int))[4]
    assert (list(map(len, info["hits"])), info["n"].tolist(), info["_n"].all()) == (
        [2, 3],
        [2, 3],
        True,
    )
