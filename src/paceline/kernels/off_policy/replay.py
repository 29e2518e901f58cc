"""Add transitions to a replay buffer, and sample minibatches from it.

`training/replay/buffer.py` describes the buffer's arrays. A sampled minibatch is a list of panels
(see `simd`) with a lane for each sample, and a row for each column of a record. Its observations
are normalised, and three of its rows have another meaning than in a record. For a sample that
begins at step t and could follow its episode for k ≤ n steps:

    reward       Σ γⁱ r[t + i] for i < k, of the clipped, scaled and normalised rewards
    bootstraps   the discount: γᵏ, or 0 if the episode terminated
    previous     the sample's weight in the loss: 1 / batch size, or 0 in a lane of padding

The next observation and the next mask, which has a row for each option, are those of step t + k.
See section 7.1 of Sutton and Barto (2018), "Reinforcement learning: an introduction".
"""

import math
from typing import Any, NamedTuple

from numba import types
from numpy import float32

from paceline.envs.stepping.transitions import RUNNING, TRUNCATED
from paceline.kernels.functions import clamp
from paceline.kernels.jit import helper, kernel
from paceline.kernels.random import random_integer
from paceline.kernels.simd import PANEL, Row, Rows, at, rows_at

Array = Any

(
    GAMMA,
    N_STEPS,
    BATCH_SIZE,
    RAW_REWARD_LIMIT,
    REWARD_SCALE,
    REWARD_LIMIT,
    FORGET_SHARE,
    IS_IN_ORDER,  # If it is 1, sample i is row i, and nothing is drawn.
    N_SAMPLING,
) = range(9)
"""The indices of `Replay.sampling`."""


class Replay(NamedTuple):
    """A buffer's arrays, how to sample them, and the latest minibatch."""

    records: Array
    record_bytes: Array
    """The memory of `records` as bytes, for the masks."""
    successors: Array
    span: Array
    sampling: Array
    scaling: Array
    """[3, inputs]: the normaliser's shift, scale and limit."""
    chosen: Array
    """[2, samples]: the buffer's rows at which each sample of the minibatch begins and ends."""
    minibatch: Array
    """[panels, rows, PANEL]"""
    action_size: int


_FLOATS, _INTEGERS = types.float32, types.int64
REPLAY = types.NamedTuple(
    (
        _FLOATS[:, ::1],
        types.uint8[:, ::1],
        types.int32[::1],
        _INTEGERS[::1],
        types.float64[::1],
        _FLOATS[:, ::1],
        _INTEGERS[:, ::1],
        _FLOATS[:, :, ::1],
        _INTEGERS,
    ),
    Replay,
)

# These columns follow the action, and are counted from its end.
_REWARD, _BOOTSTRAPS, _PREVIOUS, _NEXT_MASK = range(4)
# In a minibatch, two of them hold something else.
_DISCOUNT, _SAMPLE_WEIGHT = _BOOTSTRAPS, _PREVIOUS


@kernel(
    "i8(f4[:, ::1], u1[:, ::1], i4[::1], i8[::1], i8[::1], f4[:, :, ::1], b1[:, :, ::1],"
    " f4[:, :, ::1], f8[:, ::1], u1[:, ::1], b1[:, ::1], f4[:, ::1], b1[:, ::1], i8, i8)"
)
def add(
    records: Array,
    record_bytes: Array,
    successors: Array,
    span: Array,
    latest: Array,
    observations: Array,
    masks: Array,
    actions: Array,
    rewards: Array,
    outcomes: Array,
    valid: Array,
    final_observations: Array,
    final_masks: Array,
    start: int,
    stop: int,
) -> int:
    """Add the valid steps of a rollout's rows from `start` up to `stop`, and return the new end.

    `latest` holds the number of each environment's last transition, or -1 if its episode is over.
    The final observations and masks are those of the truncated episodes in these rows, in order.
    Returns -1 at a reward or a next observation that is not finite, and does not add that step.
    """
    capacity = len(records)
    n_inputs = observations.shape[2]
    after_action = 2 * n_inputs + actions.shape[2]
    n_finals = 0
    for step in range(start, stop):
        for env in range(observations.shape[1]):
            if not valid[step, env]:
                continue
            outcome = outcomes[step, env]
            bootstraps = outcome in (RUNNING, TRUNCATED)
            next_observation, next_mask = observations[step + 1, env], masks[step + 1, env]
            if outcome == TRUNCATED:
                next_observation, next_mask = final_observations[n_finals], final_masks[n_finals]
                n_finals += 1
            is_finite = math.isfinite(rewards[step, env])
            for i in range(n_inputs):
                is_finite &= math.isfinite(next_observation[i])
            if not is_finite:
                return -1

            number = span[1]
            span[0], span[1] = max(span[0], number + 1 - capacity), number + 1
            row = number % capacity
            distance = number - latest[env] if latest[env] >= span[0] else 0
            successors[row] = 0
            if distance > 0:
                successors[latest[env] % capacity] = distance
            latest[env] = number if outcome == RUNNING else -1

            record = at(records, row * records.shape[1])
            for i in range(n_inputs):
                record[i] = observations[step, env, i]
                record[n_inputs + i] = next_observation[i] if bootstraps else float32(0)
            for i in range(actions.shape[2]):
                record[2 * n_inputs + i] = actions[step, env, i]
            record[after_action + _REWARD] = rewards[step, env]
            record[after_action + _BOOTSTRAPS] = bootstraps
            record[after_action + _PREVIOUS] = distance
            first_byte = 4 * (after_action + _NEXT_MASK)
            for option in range(len(next_mask)):
                record_bytes[row, first_byte + option] = next_mask[option] or not bootstraps
    return int(span[1])


@helper
def observation_size(replay: Replay) -> int:
    return int(replay.scaling.shape[1])


@helper
def observations_in(replay: Replay, panel: int) -> Rows:
    return rows_at(at(replay.minibatch, 0), panel * replay.minibatch.shape[1])


@helper
def next_observations_in(replay: Replay, panel: int) -> Rows:
    return rows_at(observations_in(replay, panel), observation_size(replay))


@helper
def actions_in(replay: Replay, panel: int) -> Rows:
    return rows_at(observations_in(replay, panel), 2 * observation_size(replay))


@helper
def next_masks_in(replay: Replay, panel: int) -> Rows:
    return rows_at(actions_in(replay, panel), replay.action_size + _NEXT_MASK)


@helper
def sample_weights(replay: Replay, panel: int) -> Row:
    return actions_in(replay, panel)[replay.action_size + _SAMPLE_WEIGHT]


@helper
def td_targets(replay: Replay, panel: int, next_values: Row) -> Row:
    """Each sample's rewards, plus the discounted value of the state that they led to."""
    rows = rows_at(actions_in(replay, panel), replay.action_size)
    return rows[_REWARD] + rows[_DISCOUNT] * next_values


@helper
def sample(replay: Replay, panel: int, key: int) -> None:
    """Fill one panel of the minibatch with transitions drawn uniformly, with replacement."""
    records, sampling, chosen = replay.records, replay.sampling, replay.chosen
    rows = replay.minibatch[panel]
    capacity = len(records)
    n_inputs = observation_size(replay)
    after_action = 2 * n_inputs + replay.action_size
    start = max(replay.span[0], int(sampling[FORGET_SHARE] * replay.span[1]))
    oldest, size = start % capacity, replay.span[1] - start
    raw_limit, limit = sampling[RAW_REWARD_LIMIT], sampling[REWARD_LIMIT]
    first_sample = panel * PANEL
    is_in_order = sampling[IS_IN_ORDER] > 0
    # A short loop lets the CPU wait for many samples' memory at once.
    for lane in range(PANEL):
        number = first_sample + lane
        row = oldest + (number if is_in_order else random_integer(key, number)) % size
        row -= capacity if row >= capacity else 0
        chosen[0, first_sample + lane] = row
        rows[0, lane] = records[row, 0]
        rows[after_action + _REWARD, lane] = records[row, after_action + _REWARD]
    for lane in range(PANEL):
        first = last = chosen[0, first_sample + lane]
        reward_sum = 0.0
        discount = 1.0
        for step in range(int(sampling[N_STEPS])):
            if step > 0:
                if replay.successors[last] == 0:
                    break
                last += replay.successors[last]
                last -= capacity if last >= capacity else 0
            reward = min(max(records[last, after_action + _REWARD], -raw_limit), raw_limit)
            reward_sum += discount * min(max(reward * sampling[REWARD_SCALE], -limit), limit)
            discount *= sampling[GAMMA]
        chosen[1, first_sample + lane] = last
        for i in range(n_inputs):
            rows[i, lane] = records[first, i]
            rows[n_inputs + i, lane] = records[last, n_inputs + i]
        for i in range(2 * n_inputs, after_action):
            rows[i, lane] = records[first, i]
        is_padding = first_sample + lane >= sampling[BATCH_SIZE]
        bootstraps = records[last, after_action + _BOOTSTRAPS]
        rows[after_action + _REWARD, lane] = reward_sum
        rows[after_action + _DISCOUNT, lane] = discount * bootstraps
        rows[after_action + _SAMPLE_WEIGHT, lane] = 0 if is_padding else 1 / sampling[BATCH_SIZE]
        first_mask = after_action + _NEXT_MASK
        for option in range(len(rows) - first_mask):
            rows[first_mask + option, lane] = replay.record_bytes[last, 4 * first_mask + option]

    both_observations = observations_in(replay, panel)
    for i in range(n_inputs):
        shift, scale, most = replay.scaling[0, i], replay.scaling[1, i], replay.scaling[2, i]
        for index in (i, n_inputs + i):
            both_observations[index] = clamp(
                (both_observations[index] - shift) * scale, -most, most
            )
