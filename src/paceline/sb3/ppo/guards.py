"""The conditions that SB3's `collect_rollouts` and `train` check, by assertion or by indexing.

The kernels check neither shapes nor indices. So where a condition fails, SB3's own method runs, and
raises what it always does.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

_ONE_NUMBER_PER_SAMPLE = ("returns", "values", "advantages", "log_probs")


def can_collect(model: Any, env: Any, buffer: Any, n_steps: int) -> bool:
    """Whether there is an observation to act on, and the rollout would fill the buffer exactly."""
    fills_buffer = (n_steps, env.num_envs) == (buffer.buffer_size, buffer.n_envs)
    return model._last_obs is not None and fills_buffer


def can_train(model: Any) -> bool:
    """Whether the buffer holds a whole, valid rollout, and the update has at least one step."""
    buffer = model.rollout_buffer
    n_samples = buffer.buffer_size * buffer.n_envs
    return (
        buffer.full
        and model.n_epochs >= 1
        and (model.batch_size is None or model.batch_size >= 1)
        and all(np.size(getattr(buffer, name)) == n_samples for name in _ONE_NUMBER_PER_SAMPLE)
        and np.size(buffer.actions) == n_samples * buffer.action_dim
        and _are_options(buffer.actions, model.action_space)
    )


def _are_options(actions: Any, space: spaces.Space[Any]) -> bool:
    """Whether discrete actions are in range. A callback may have written others to the buffer."""
    if isinstance(space, spaces.Discrete):
        n_options = space.n
    elif isinstance(space, spaces.MultiDiscrete):
        n_options = space.nvec.ravel()
    else:
        return True
    return bool(((actions >= 0) & (actions < n_options)).all())
