"""Vector environments of each kind, for tests."""

import functools

from toys import Counter


def dummy_vec_env(makers):
    """SB3 is imported only here, so that the other cases of a test do not load PyTorch."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv(makers)


def subproc_vec_env(makers):
    from stable_baselines3.common.vec_env import SubprocVecEnv

    return SubprocVecEnv(makers, "fork")


def two_counters(vector_class, **vector_options):
    """Return a function that makes a vector of two Counters, and takes a Counter's arguments."""

    def make_vector(**counter_options):
        return vector_class([functools.partial(Counter, **counter_options)] * 2, **vector_options)

    return make_vector
