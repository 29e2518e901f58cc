"""A wrapper that times an environment, and the policy between its steps."""

import copy
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from paceline.base.errors import InputError, brief
from paceline.envs.make import make
from paceline.envs.vector import autoreset_mode
from paceline.timing.account import Account, Phase, mark_timeline
from paceline.timing.laps import add_durations

Key = str | tuple[str, ...]
Info = dict[str, Any]
_BIN_EVERY = 4096


class _KeyCountError(InputError, TypeError):
    """Also a TypeError, which is what TorchRL raises."""


class _Stopwatch:
    """What the wrappers for single and for vector environments share."""

    env: Any

    def _prepare(self, keys: list[tuple[str, ...]]) -> None:
        self._keys = keys
        self._flat_keys = [key[0] for key in keys] if max(map(len, keys)) == 1 else None
        self._account = Account()
        self._steps: list[float] = []
        self._policies: list[float] = []
        self._resets: list[float] = []
        self._gaps: list[float] = []
        self._last_end = perf_counter()
        self._has_begun = False

    @property
    def profile(self) -> Account:
        """The time account of everything since the first reset."""
        self._bin()
        return copy.deepcopy(self._account)

    def _bin(self) -> None:
        self._account.steps += self._count_steps()
        pending: dict[Phase, list[float]] = {
            "env_step": self._steps,
            "policy": self._policies,
            "env_reset": self._resets,
            "other": self._gaps,
        }
        for phase, durations in pending.items():
            add_durations(self._account.lanes[0].phase(phase), durations)
            durations.clear()
        mark_timeline(self._account)

    def _with_times(self, info: Info, step: Any, policy: Any, reset: Any) -> Info:
        """A copy of `info`, which the environment may reuse, with the times in it."""
        if self._flat_keys is not None:
            step_key, policy_key, reset_key = self._flat_keys
            return {**info, step_key: step, policy_key: policy, reset_key: reset}
        info = dict(info)
        for key, seconds in zip(self._keys, (step, policy, reset), strict=True):
            level = info
            for part in key[:-1]:
                level[part] = dict(level.get(part, {}))
                level = level[part]
            level[key[-1]] = seconds
        return info

    def _count_steps(self) -> int:
        return len(self._steps)

    def _timed_reset(self, seed: Any, options: Any) -> tuple[Any, Info, float]:
        start = perf_counter()
        observation, info = self.env.reset(seed=seed, options=options)
        end = perf_counter()
        self._resets.append(end - start)
        if self._has_begun:
            self._gaps.append(start - self._last_end)
        self._last_end, self._has_begun = end, True
        if len(self._resets) >= _BIN_EVERY:
            self._bin()
        return observation, info, end - start


class Timer(_Stopwatch, gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Put the seconds of each step, of the policy before it, and of each reset into `info`.

    Policy time runs from the end of one step or reset to the start of the next step. For a vector
    environment each value is an array with one entry a row, and a reset that happened inside
    `step` is NaN, since its time is unknown. `timer.profile` is the time account.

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
        step, policy, self._last_end = end - start, start - self._last_end, end
        self._steps.append(step)
        self._policies.append(policy)
        if len(self._steps) >= _BIN_EVERY:
            self._bin()
        if self._flat_keys is None:
            return (
                observation,
                reward,
                terminated,
                truncated,
                self._with_times(info, step, policy, 0.0),
            )
        step_key, policy_key, reset_key = self._flat_keys  # `_with_times`, without the call.
        info = {**info}
        info[step_key] = step
        info[policy_key] = policy
        info[reset_key] = 0.0
        return observation, reward, terminated, truncated, info


class _VectorTimer(_Stopwatch, VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any], keys: list[tuple[str, ...]]) -> None:
        VectorWrapper.__init__(self, env)
        self._prepare(keys)
        # Gymnasium's convention: `_key` says which rows have `key`.
        self._present = {f"_{key[0]}": np.ones(env.num_envs, bool) for key in keys}
        self._mode = autoreset_mode(env)
        self._ended = np.zeros(env.num_envs, bool)
        self._real_steps = 0

    def _count_steps(self) -> int:
        steps, self._real_steps = self._real_steps, 0
        return steps

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Info]:
        was_reset = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info, seconds = self._timed_reset(seed, options)
        self._ended = self._ended & ~was_reset
        return observations, self._with_rows(info, 0.0, 0.0, np.where(was_reset, seconds, 0.0))

    def step(self, actions: Any) -> Any:
        start = perf_counter()
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        end = perf_counter()
        step, policy, self._last_end = end - start, start - self._last_end, end
        ended_before, self._ended = self._ended, np.logical_or(terminated, truncated)
        hidden = ended_before if self._mode == AutoresetMode.NEXT_STEP else self._ended
        hidden = hidden & (self._mode != AutoresetMode.DISABLED)
        n_hidden = int(np.count_nonzero(hidden))
        self._account.lanes[0].hidden_resets += n_hidden
        self._real_steps += self.num_envs - n_hidden * (self._mode == AutoresetMode.NEXT_STEP)
        self._steps.append(step)
        self._policies.append(policy)
        if len(self._steps) >= _BIN_EVERY:
            self._bin()
        info = self._with_rows(info, step, policy, np.where(hidden, np.nan, 0.0))
        return observations, rewards, terminated, truncated, info

    def _with_rows(self, info: Info, step: float, policy: float, resets: Any) -> Info:
        steps, policies = (np.full(self.num_envs, each) for each in (step, policy))
        return self._with_times({**info, **self._present}, steps, policies, resets)


def _parse_keys(out_keys: Sequence[Key] | None, time_key: str) -> list[tuple[str, ...]]:
    if out_keys is None:
        out_keys = [f"{time_key}_{name}" for name in ("step", "policy", "reset")]
    if not isinstance(out_keys, list | tuple) or len(out_keys) != 3:
        raise _KeyCountError(
            f"out_keys={brief(out_keys)} must be three keys: for the step, policy and reset times."
        )
    keys = [key if isinstance(key, tuple) else (key,) for key in out_keys]
    is_text = all(key and all(isinstance(part, str) for part in key) for key in keys)
    if not is_text or sum(a == b[: len(a)] for a in keys for b in keys) > len(keys):
        raise InputError(f"out_keys={brief(out_keys)} must be different names, or tuples of names.")
    return keys
