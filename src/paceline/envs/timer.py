"""A wrapper that times an environment, and the policy between its steps."""

import copy
import itertools
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from paceline.base.errors import InputError, short_repr
from paceline.envs.make import make
from paceline.envs.stepping.vector_stepper import autoreset_mode
from paceline.timing.account import Account, Phase, mark_timeline
from paceline.timing.recording.laps import add_durations

Key = str | tuple[str, ...]
Info = dict[str, Any]
_FLUSH_EVERY = 4096
"""Durations wait in lists until there are this many, since adding them in bulk is faster."""


class _KeyCountError(InputError, TypeError):
    """There are not three `out_keys`. This is also a TypeError, which TorchRL raises for that."""


class _TimerBase:
    """The timing that is common to the wrappers of single and of vector environments."""

    env: Any

    def _prepare(self, keys: list[tuple[str, ...]]) -> None:
        self._keys = keys
        is_flat = all(len(key) == 1 for key in keys)
        self._flat_keys = [key[0] for key in keys] if is_flat else None
        """The three keys as plain text, or None if any of them is nested."""
        self._account = Account()
        self._step_times: list[float] = []
        self._policy_times: list[float] = []
        self._reset_times: list[float] = []
        self._waits_before_reset: list[float] = []
        self._last_end = perf_counter()
        self._has_been_reset = False

    @property
    def profile(self) -> Account:
        """The time account of everything since the first reset."""
        self._flush()
        return copy.deepcopy(self._account)

    def _flush(self) -> None:
        """Move the waiting durations into the time account."""
        self._account.steps += self._take_step_count()
        pending: dict[Phase, list[float]] = {
            "env_step": self._step_times,
            "policy": self._policy_times,
            "env_reset": self._reset_times,
            "other": self._waits_before_reset,
        }
        for phase, durations in pending.items():
            add_durations(self._account.lanes[0].phase(phase), durations)
            durations.clear()
        mark_timeline(self._account)

    def _with_times(self, info: Info, step_s: Any, policy_s: Any, reset_s: Any) -> Info:
        """Return a copy of `info` with the times in it. The environment may reuse the original."""
        if self._flat_keys is not None:
            step_key, policy_key, reset_key = self._flat_keys
            return {**info, step_key: step_s, policy_key: policy_s, reset_key: reset_s}
        info = dict(info)
        for key, seconds in zip(self._keys, (step_s, policy_s, reset_s), strict=True):
            level = info
            for part in key[:-1]:
                level[part] = dict(level.get(part, {}))
                level = level[part]
            level[key[-1]] = seconds
        return info

    def _take_step_count(self) -> int:
        """Return the number of steps that the time account does not include yet."""
        return len(self._step_times)

    def _timed_reset(self, seed: Any, options: Any) -> tuple[Any, Info, float]:
        """Reset the environment, and return the observation, the `info` and the seconds taken."""
        start = perf_counter()
        observation, info = self.env.reset(seed=seed, options=options)
        end = perf_counter()
        self._reset_times.append(end - start)
        if self._has_been_reset:
            self._waits_before_reset.append(start - self._last_end)
        self._last_end = end
        self._has_been_reset = True
        if len(self._reset_times) >= _FLUSH_EVERY:
            self._flush()
        return observation, info, end - start


class Timer(_TimerBase, gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Put the seconds of each step, of the policy before it, and of each reset into `info`.

    Policy time runs from the end of one step or reset to the start of the next step. For a vector
    environment each value is an array with an entry for each environment, and a reset that happened
    inside `step` is NaN, since its time is unknown. `timer.profile` is the time account.

    Args:
        env: Anything that `make` takes.
        out_keys: Three keys for the step, policy and reset times. A tuple is a nested key.
        time_key: Without `out_keys`, the keys are `{time_key}_step`, `_policy` and `_reset`.
    """

    def __new__(
        cls, env: Any = None, out_keys: Sequence[Key] | None = None, time_key: str = "time"
    ) -> Any:
        if env is None:  # `copy` and `pickle` call this without arguments.
            return super().__new__(cls)
        keys = _parse_keys(out_keys, time_key)
        # The wrapper is set up here, because its class depends on what `make` returns.
        made = make(env)
        if isinstance(made, VectorEnv):
            return _VectorTimer(made, keys)
        timer = super().__new__(cls)
        gym.Wrapper.__init__(timer, made)
        timer._prepare(keys)
        return timer

    def __init__(
        self, env: Any, out_keys: Sequence[Key] | None = None, time_key: str = "time"
    ) -> None:
        RecordConstructorArgs.__init__(self, out_keys=out_keys, time_key=time_key)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        observation, info, seconds = self._timed_reset(seed, options)
        return observation, self._with_times(info, 0.0, 0.0, seconds)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        start = perf_counter()
        observation, reward, terminated, truncated, info = self.env.step(action)
        end = perf_counter()
        step_s = end - start
        policy_s = start - self._last_end
        self._last_end = end
        self._step_times.append(step_s)
        self._policy_times.append(policy_s)
        if len(self._step_times) >= _FLUSH_EVERY:
            self._flush()
        if self._flat_keys is None:
            info = self._with_times(info, step_s, policy_s, 0.0)
        else:  # This does the same as `_with_times`, and saves a call in each step.
            step_key, policy_key, reset_key = self._flat_keys
            info = {**info}
            info[step_key] = step_s
            info[policy_key] = policy_s
            info[reset_key] = 0.0
        return observation, reward, terminated, truncated, info


class _VectorTimer(_TimerBase, VectorWrapper):
    """What `Timer` returns for a vector environment."""

    def __init__(self, env: VectorEnv[Any, Any, Any], keys: list[tuple[str, ...]]) -> None:
        VectorWrapper.__init__(self, env)
        self._prepare(keys)
        # In Gymnasium's layout of `info`, `_key` says which environments have a value for `key`.
        self._presence_flags = {f"_{key[0]}": np.ones(env.num_envs, bool) for key in keys}
        self._mode = autoreset_mode(env)
        self._ended = np.zeros(env.num_envs, bool)
        self._valid_steps = 0

    def _take_step_count(self) -> int:
        steps = self._valid_steps
        self._valid_steps = 0
        return steps

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Info]:
        reset_mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info, seconds = self._timed_reset(seed, options)
        self._ended = self._ended & ~reset_mask
        reset_s = np.where(reset_mask, seconds, 0.0)
        return observations, self._with_time_arrays(info, 0.0, 0.0, reset_s)

    def step(self, actions: Any) -> Any:
        start = perf_counter()
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        end = perf_counter()
        step_s = end - start
        policy_s = start - self._last_end
        self._last_end = end
        hidden_resets = self._count_step(np.logical_or(terminated, truncated))
        self._step_times.append(step_s)
        self._policy_times.append(policy_s)
        if len(self._step_times) >= _FLUSH_EVERY:
            self._flush()
        reset_s = np.where(hidden_resets, np.nan, 0.0)
        info = self._with_time_arrays(info, step_s, policy_s, reset_s)
        return observations, rewards, terminated, truncated, info

    def _count_step(self, ended: Any) -> Any:
        """Count a step in which these episodes `ended`, and return which environments it reset."""
        if self._mode == AutoresetMode.NEXT_STEP:
            hidden_resets = self._ended
        elif self._mode == AutoresetMode.SAME_STEP:
            hidden_resets = ended
        else:
            hidden_resets = np.zeros_like(ended)
        self._ended = ended
        n_resets = int(np.count_nonzero(hidden_resets))
        self._account.lanes[0].hidden_resets += n_resets
        self._valid_steps += self.num_envs
        if self._mode == AutoresetMode.NEXT_STEP:  # Those environments reset instead of stepping.
            self._valid_steps -= n_resets
        return hidden_resets

    def _with_time_arrays(self, info: Any, step_s: float, policy_s: float, reset_s: Any) -> Any:
        """Return a copy of `info` in which each time has an entry for each environment."""
        if isinstance(info, list | tuple):  # It has a dict for each environment.
            return [
                self._with_times(each, step_s, policy_s, float(seconds))
                for each, seconds in zip(info, reset_s, strict=True)
            ]
        return self._with_times(
            {**info, **self._presence_flags},
            np.full(self.num_envs, step_s),
            np.full(self.num_envs, policy_s),
            reset_s,
        )


def _parse_keys(out_keys: Sequence[Key] | None, time_key: str) -> list[tuple[str, ...]]:
    """Return the keys of the step, policy and reset times, each as a path into `info`."""
    if out_keys is None:
        out_keys = [f"{time_key}_{name}" for name in ("step", "policy", "reset")]
    if not isinstance(out_keys, list | tuple) or len(out_keys) != 3:
        raise _KeyCountError(
            f"out_keys={short_repr(out_keys)} must be three keys: for the step, policy and reset "
            "times."
        )
    keys = [key if isinstance(key, tuple) else (key,) for key in out_keys]
    are_text = all(key and all(isinstance(part, str) for part in key) for key in keys)
    if not are_text or _any_overlap(keys):
        raise InputError(
            f"out_keys={short_repr(out_keys)} must be different names, or tuples of names."
        )
    return keys


def _any_overlap(keys: list[tuple[str, ...]]) -> bool:
    """Return whether one key equals another, or is the start of another's path."""
    return any(key == other[: len(key)] for key, other in itertools.permutations(keys, 2))
