"""Run a policy in an environment, and keep what happened."""

import contextlib
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from paceline.base.errors import brief
from paceline.envs.batch import spaces_of
from paceline.envs.drivers import Driver, driver_for, is_plain_function
from paceline.envs.layout import Spaces
from paceline.envs.make import EnvSource, make
from paceline.envs.masks import INFO_KEY, mask_method
from paceline.envs.memory import require_memory
from paceline.envs.results import (
    RESET,
    STEP,
    MalformedResultError,
    as_reward,
    located,
    malformed,
    where,
)
from paceline.envs.trajectory import Trajectory
from paceline.envs.vector import VectorStepper
from paceline.envs.writers import (
    MALFORMED,
    Column,
    Shape,
    bytes_of,
    explain,
    tree_writer,
)
from paceline.settings.values import boolean, count, optional, parse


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
        env: Anything that `make` takes. One that is already made stays open.
        policy: A function from an observation to an action, an agent, or None for random legal
            actions. With a vector environment it gets and gives batches.
        steps: Calls to `step`.
        seed: Seeds the first reset, and the random actions.
        stop_at_done: Stop when the first episode ends.
        deterministic: Passed to an agent's `predict`.
    """
    steps = parse("steps", count(), steps)
    seed = parse("seed", optional(count(0)), seed)
    stop_at_done = parse("stop_at_done", boolean, stop_at_done)
    source, made = EnvSource(env), make(env)
    with contextlib.nullcontext() if source.is_instance else contextlib.closing(made):
        spaces = spaces_of(made)
        batch = (made.num_envs,) if isinstance(made, VectorEnv) else ()
        drive = driver_for(policy, spaces.action, batch, seed, deterministic)
        log = _Log(spaces, steps, batch)
        if isinstance(made, VectorEnv):
            return _roll_vector(made, source.label, drive, log, seed, stop_at_done)
        function = policy if is_plain_function(policy) else None
        return _roll_single(made, source.label, function, drive, log, seed, stop_at_done)


class _Log:
    """The arrays of a trajectory, while they are filled."""

    def __init__(self, spaces: Spaces, steps: int, batch: Shape) -> None:
        each_step = 2 * bytes_of(spaces.observation) + bytes_of(spaces.action) + 160
        require_memory(each_step * steps * (batch[0] if batch else 1), f"steps={steps:,}")
        self.spaces, self.steps, self.batch = spaces, steps, batch
        self.observations = Column(spaces.observation, steps + 1, batch)
        self.next_observations = Column(spaces.observation, steps, batch)
        self.actions = Column(spaces.action, steps, batch)
        self.rewards, self.time_step, self.time_policy = np.zeros((3, steps, *batch))
        self.time_reset = np.zeros((steps + 1, *batch))
        self.terminated, self.truncated = np.zeros((2, steps, *batch), bool)
        self.valid = np.ones((steps, *batch), bool)

    def bad_action(self, action: Any, cause: Exception) -> MalformedResultError:
        problem = explain(self.spaces.action, action, "the policy's action", self.batch)
        return MalformedResultError(problem or cause)

    def finish(self, rows: int) -> Trajectory:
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


def _roll_single(
    env: gym.Env[Any, Any],
    label: str,
    function: Any,
    drive: Driver,
    log: _Log,
    seed: int | None,
    stop_at_done: bool,
) -> Trajectory:
    """`function` is the policy if it is a plain one, which is then called without `drive`."""
    node, step, read_mask = log.spaces.observation, env.step, mask_method(env)
    write_action, write_next = log.actions.write, log.next_observations.write
    # Lists, since a simulator's step leaves the caches cold, and they take the least code to fill.
    rewards, starts, ends = ([0.0] * log.steps for _ in range(3))
    reset_ends = np.zeros(log.steps)
    ended, is_resetting, row = True, True, 0
    with located(lambda: where(label, None, row + (not is_resetting))):
        for row in range(log.steps):
            if ended:
                is_resetting, start = True, perf_counter()
                result: Any = env.reset(seed=None if row else seed)
                reset_ends[row] = end = perf_counter()
                log.time_reset[row] = end - start
                try:
                    observation, info = result
                    log.observations.write(row, observation)
                except MALFORMED as error:
                    raise malformed(result, RESET, node, error) from None
                is_resetting = False
            if function is not None:
                action = function(observation)
            else:
                if not hasattr(info, "get"):
                    raise MalformedResultError(f"info is {brief(info)}, but must be a dict")
                mask = read_mask() if read_mask else info.get(INFO_KEY)
                action = drive(observation, None if mask is None else [mask], ended)
            try:
                write_action(row, action)
            except MALFORMED as error:
                raise log.bad_action(action, error) from None
            starts[row] = perf_counter()
            result = step(action)
            ends[row] = perf_counter()
            try:
                observation, reward, terminated, truncated, info = result
                rewards[row] = reward if isinstance(reward, float) else as_reward(reward)
                write_next(row, observation)
                ended = bool(terminated or truncated)
            except MALFORMED as error:
                raise malformed(result, STEP, node, error) from None
            if ended:
                log.terminated[row], log.truncated[row] = bool(terminated), bool(truncated)
                if stop_at_done:
                    break
    taken, log.rewards[:] = row + 1, rewards
    started, stopped = np.array([starts, ends])
    log.time_step[:] = stopped - started
    log.time_policy[:] = started - np.where(reset_ends > 0, reset_ends, np.roll(stopped, 1))
    # Within an episode, each observation is the one that the step before returned.
    (firsts,) = reset_ends.nonzero()
    for seen, returned in zip(log.observations.arrays, log.next_observations.arrays, strict=True):
        after_resets = seen[firsts]
        seen[1 : taken + 1] = returned[:taken]
        seen[firsts] = after_resets
    return log.finish(taken)


def _roll_vector(
    env: VectorEnv[Any, Any, Any],
    label: str,
    drive: Driver,
    log: _Log,
    seed: int | None,
    stop_at_done: bool,
) -> Trajectory:
    node = log.spaces.observation
    stepper = VectorStepper(env, label, node)
    seeds = None if seed is None else range(seed, seed + env.num_envs)
    with located(stepper.place):
        start = perf_counter()
        observations = stepper.reset(seeds, log.observations.write, 0)
        end = perf_counter()
        log.time_reset[0] = end - start
        for row in range(log.steps):
            actions = drive(observations, stepper.masks, log.time_reset[row] != 0)
            try:
                log.actions.write(row, actions)
            except MALFORMED as error:
                raise log.bad_action(actions, error) from None
            start = perf_counter()
            step = stepper.step(actions, log.observations.write, row + 1)
            log.time_policy[row], log.time_step[row] = start - end, step.stepped_at - start
            observations, end = step.observations, step.stepped_at
            if step.finals and stepper.mode == AutoresetMode.DISABLED:
                end = perf_counter()
                log.time_reset[row + 1, list(step.finals)] = end - step.stepped_at
            log.time_reset[row + 1, step.hidden_resets] = np.nan
            log.rewards[row], log.valid[row] = step.rewards, step.valid
            log.terminated[row], log.truncated[row] = step.terminated, step.truncated
            log.next_observations.write(row, observations)
            if step.finals:
                write = tree_writer(node, (each[row] for each in log.next_observations.arrays))
                for index, final in step.finals.items():
                    write(index, final)
                if stop_at_done:
                    break
    return log.finish(row + 1)
