"""Continuous tasks with a few evenly spaced actions, for tuning DQN on more kinds of task."""

import gymnasium

_N_OPTIONS = 5


def _discretized(env_id):
    return gymnasium.wrappers.DiscretizeAction(gymnasium.make(env_id), bins=_N_OPTIONS)


def pendulum():
    return _discretized("Pendulum-v1")


def inverted_pendulum():
    return _discretized("InvertedPendulum-v5")


def inverted_double_pendulum():
    return _discretized("InvertedDoublePendulum-v5")
