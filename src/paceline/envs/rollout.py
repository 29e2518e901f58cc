"""Run a policy in an environment, and record each step with its times."""

import contextlib
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from paceline.base.errors import short_repr
from paceline.envs.batch import spaces_of
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.make import EnvSource, make
from paceline.envs.policies import (
    ActFunction,
    as_act_function,
    is_plain_function,
    with_observed_masks,
)
from paceline.envs.ram import require_memory
from paceline.envs.results import (
    RESET_FIELDS,
    STEP_FIELDS,
    add_location_to_errors,
    as_reward,
    describe_location,
    malformed_result,
)
from paceline.envs.spaces.layout import Spaces
from paceline.envs.spaces.plan import MASK_KEY
from paceline.envs.spaces.writers import (
    Shape,
    SpaceBuffer,
    bytes_per_value,
    explain_mismatch,
    nested_writer,
)
from paceline.envs.stepping.masks import mask_method
from paceline.envs.stepping.vector_stepper import VectorStepper
from paceline.envs.trajectory import Trajectory
from paceline.settings.values import boolean, count, optional, parse

_OTHER_BYTES_PER_STEP = 160
"""About how much a step takes beside its observations and action: its reward, flags and times."""


def rollout(
    env: Any,
    policy: Any = None,
    steps: int | str = 1000,
    *,
    seed: int | None = None,
    stop_at_done: bool = False,
    deterministic: bool = True,
) -> Trajectory:
    """Reset `env`, take `steps` steps across episode ends, and return them as arrays.

    Args:
        env: Anything that `make` takes. An environment that is already made stays open.
        policy: A function from an observation to an action, an agent, or None for random legal
            actions. With a vector environment it gets and gives batches.
        steps: The number of calls to `step`.
        seed: Seeds the first reset, and the random actions.
        stop_at_done: Stop when the first episode ends.
        deterministic: Passed to an agent's `predict`.
    """
    steps = parse("steps", count(), steps)
    seed = parse("seed", optional(count(0)), seed)
    stop_at_done = parse("stop_at_done", boolean, stop_at_done)
    source = EnvSource(env)
    made = make(env)
    with contextlib.nullcontext() if source.is_instance else contextlib.closing(made):
        spaces = spaces_of(made)
        batch_shape = (made.num_envs,) if isinstance(made, VectorEnv) else ()
        act = as_act_function(policy, spaces.action, batch_shape, seed, deterministic)
        if policy is None:  # An agent finds such masks by itself.
            act = with_observed_masks(act, spaces, batch_shape)
        buffer = _TrajectoryBuffer(spaces, steps, batch_shape)
        if isinstance(made, VectorEnv):
            return _run_vector(made, source.label, act, buffer, seed, stop_at_done)
        plain_policy = policy if is_plain_function(policy) else None
        return _run_single(made, source.label, plain_policy, act, buffer, seed, stop_at_done)


class _TrajectoryBuffer:
    """The arrays of a `Trajectory`, while they are being filled.

    `observations` and `time_reset` have one more row, for what follows the last step.
    """

    def __init__(self, spaces: Spaces, steps: int, batch_shape: Shape) -> None:
        n_envs = batch_shape[0] if batch_shape else 1
        value_bytes = 2 * bytes_per_value(spaces.observation) + bytes_per_value(spaces.action)
        require_memory((value_bytes + _OTHER_BYTES_PER_STEP) * steps * n_envs, f"steps={steps:,}")
        self.spaces = spaces
        self.steps = steps
        self.batch_shape = batch_shape
        self.observations = SpaceBuffer(spaces.observation, steps + 1, batch_shape)
        self.next_observations = SpaceBuffer(spaces.observation, steps, batch_shape)
        self.actions = SpaceBuffer(spaces.action, steps, batch_shape)
        shape = (steps, *batch_shape)
        self.rewards = np.zeros(shape)
        self.terminated = np.zeros(shape, bool)
        self.truncated = np.zeros(shape, bool)
        self.valid = np.ones(shape, bool)
        self.time_step = np.zeros(shape)
        self.time_policy = np.zeros(shape)
        self.time_reset = np.zeros((steps + 1, *batch_shape))

    def malformed_action(self, action: Any, cause: Exception) -> MalformedResultError:
        """Make the error for an action that could not be stored, which raised `cause`."""
        role = "the policy's action"
        problem = explain_mismatch(self.spaces.action, action, role, self.batch_shape)
        return MalformedResultError(problem or cause)

    def fill_observations(self, rows: int, reset_rows: NDArray[np.intp]) -> None:
        """Fill in `observations`, of which only the `reset_rows` have been written.

        Within an episode, each observation is the one that the step before returned.
        """
        arrays = zip(self.observations.arrays, self.next_observations.arrays, strict=True)
        for observations, next_observations in arrays:
            from_resets = observations[reset_rows]
            observations[1 : rows + 1] = next_observations[:rows]
            observations[reset_rows] = from_resets

    def to_trajectory(self, rows: int) -> Trajectory:
        return Trajectory(
            self.observations.first(rows),
            self.actions.first(rows),
            self.rewards[:rows],
            self.terminated[:rows],
            self.truncated[:rows],
            self.next_observations.first(rows),
            self.valid[:rows],
            self.time_step[:rows],
            self.time_policy[:rows],
            self.time_reset[:rows],
        )


def _run_single(
    env: gym.Env[Any, Any],
    label: str,
    plain_policy: Any,
    act: ActFunction,
    buffer: _TrajectoryBuffer,
    seed: int | None,
    stop_at_done: bool,
) -> Trajectory:
    """Fill `buffer` from an ordinary environment.

    `plain_policy` is the policy if that is a plain function, and otherwise None. It is called in
    place of `act`, which saves a call and the reading of masks in each step.
    """
    observation_space = buffer.spaces.observation
    step = env.step
    read_mask = mask_method(env)
    write_action = buffer.actions.write
    may_reshape_action = buffer.actions.may_reshape
    action_shape = buffer.actions.arrays[0].shape[1:]
    write_next_observation = buffer.next_observations.write
    # A simulator's step leaves the processor's caches cold. Storing into a list then costs less
    # than storing into an array, because it runs less code.
    rewards = [0.0] * buffer.steps
    step_starts = [0.0] * buffer.steps
    step_ends = [0.0] * buffer.steps
    reset_ends = np.zeros(buffer.steps)
    ended = True  # This makes the first row begin with a reset.
    is_resetting = True
    row = 0

    def location() -> str:
        return describe_location(label, None, row if is_resetting else row + 1)

    with add_location_to_errors(location):
        for row in range(buffer.steps):
            if ended:
                is_resetting = True
                start = perf_counter()
                result: Any = env.reset(seed=None if row else seed)
                reset_ends[row] = end = perf_counter()
                buffer.time_reset[row] = end - start
                try:
                    observation, info = result
                    buffer.observations.write(row, observation)
                except CONVERSION_ERRORS as error:
                    raise malformed_result(result, RESET_FIELDS, observation_space, error) from None
                is_resetting = False
            if plain_policy is not None:
                action = plain_policy(observation)
            else:
                if not hasattr(info, "get"):
                    raise MalformedResultError(f"info is {short_repr(info)}, but must be a dict")
                mask = read_mask() if read_mask else info.get(MASK_KEY)
                if buffer.observations.may_reshape:  # An agent would take (1, 1) for a batch.
                    stored = buffer.observations if ended else buffer.next_observations
                    observation = stored.at(row if ended else row - 1)
                action = act(observation, None if mask is None else [mask], ended)
            try:
                write_action(row, action)
            except CONVERSION_ERRORS as error:
                raise buffer.malformed_action(action, error) from None
            if may_reshape_action and getattr(action, "shape", None) != action_shape:
                action = buffer.actions.at(row)
            step_starts[row] = perf_counter()
            result = step(action)
            step_ends[row] = perf_counter()
            try:
                observation, reward, terminated, truncated, info = result
                rewards[row] = reward if isinstance(reward, float) else as_reward(reward)
                write_next_observation(row, observation)
                ended = bool(terminated or truncated)
            except CONVERSION_ERRORS as error:
                raise malformed_result(result, STEP_FIELDS, observation_space, error) from None
            if ended:
                buffer.terminated[row] = bool(terminated)
                buffer.truncated[row] = bool(truncated)
                if stop_at_done:
                    break
    buffer.rewards[:] = rewards
    starts, ends = np.array([step_starts, step_ends])
    buffer.time_step[:] = ends - starts
    # The policy's time begins when the row's reset ends, or without one when the step before does.
    buffer.time_policy[:] = starts - np.where(reset_ends > 0, reset_ends, np.roll(ends, 1))
    buffer.fill_observations(row + 1, np.flatnonzero(reset_ends))
    return buffer.to_trajectory(row + 1)


def _run_vector(
    env: VectorEnv[Any, Any, Any],
    label: str,
    act: ActFunction,
    buffer: _TrajectoryBuffer,
    seed: int | None,
    stop_at_done: bool,
) -> Trajectory:
    """Fill `buffer` from a vector environment."""
    observation_space = buffer.spaces.observation
    stepper = VectorStepper(env, label, observation_space)
    seeds = None if seed is None else range(seed, seed + env.num_envs)
    with add_location_to_errors(stepper.location):
        start = perf_counter()
        observations = stepper.reset(seeds, buffer.observations.write, 0)
        end = perf_counter()
        buffer.time_reset[0] = end - start
        for row in range(buffer.steps):
            episode_starts = buffer.time_reset[row] != 0
            if buffer.observations.may_reshape:
                observations = buffer.observations.at(row)
            actions = act(observations, stepper.masks, episode_starts)
            try:
                buffer.actions.write(row, actions)
            except CONVERSION_ERRORS as error:
                raise buffer.malformed_action(actions, error) from None
            if buffer.actions.may_reshape:
                actions = buffer.actions.at(row)
            start = perf_counter()
            step = stepper.step(actions, buffer.observations.write, row + 1)
            buffer.time_policy[row] = start - end
            end = step.stepped_at
            buffer.time_step[row] = end - start
            if step.final_observations and stepper.mode == AutoresetMode.DISABLED:
                end = perf_counter()
                buffer.time_reset[row + 1, list(step.final_observations)] = end - step.stepped_at
            buffer.time_reset[row + 1, step.hidden_resets] = np.nan
            buffer.rewards[row] = step.rewards
            buffer.valid[row] = step.valid
            buffer.terminated[row] = step.terminated
            buffer.truncated[row] = step.truncated
            observations = step.observations
            buffer.next_observations.write(row, observations)
            if step.final_observations:
                # Where an episode ended, its final observation replaces the next episode's first.
                this_row = (array[row] for array in buffer.next_observations.arrays)
                write_final = nested_writer(observation_space, this_row)
                for index, final in step.final_observations.items():
                    write_final(index, final)
                if stop_at_done:
                    break
    return buffer.to_trajectory(row + 1)
