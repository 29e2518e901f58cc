"""Play whole episodes with a frozen policy."""

import math
import statistics
import warnings
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from paceline.envs.infos import SUCCEEDED, UNTOLD
from paceline.envs.transitions import EnvBatch, Plan, Pulse, Transitions
from paceline.ppo.collector import check_transitions
from paceline.ppo.streams import Purpose, env_seeds, stream
from paceline.settings.schema import Settings
from paceline.timing.recorder import Recorder

_MAX_EPISODE_STEPS = 100_000
_ROWS = 64


class Decider(Protocol):
    """The part of a `Policy` that plays."""

    @property
    def plan(self) -> Plan: ...

    @property
    def memory_size(self) -> int: ...

    def decide(self, observed: Any, masks: Any, memories: Any, rng: Any) -> tuple[Any, Any]: ...


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Raw returns of whole episodes. `std_return` is their population standard deviation."""

    mean_return: float
    std_return: float
    episodes: int
    mean_length: float
    returns: tuple[float, ...]
    success_rate: float | None
    """Of the episodes whose last `info` had `is_success`."""

    def __repr__(self) -> str:
        return (
            f"Mean return {self.mean_return:.5g}, standard deviation {self.std_return:.3g}, "
            f"mean length {self.mean_length:.5g}, over {self.episodes:,} "
            f"episode{'s' * (self.episodes > 1)}"
            + ("" if self.success_rate is None else f". Success rate {self.success_rate:.0%}")
        )


def cap_of(settings: Settings) -> int:
    return max(_MAX_EPISODE_STEPS, settings.max_episode_steps or 0)


def spare_index(settings: Settings) -> int:
    """An `env_index` that training does not use, nor its own evaluation."""
    return settings.n_envs + bool(settings.eval_every)


class _Tally:
    """Each environment owes a fixed share, since the first episodes to end are the short ones."""

    def __init__(self, episodes: int, n_envs: int) -> None:
        self.owed = [(episodes + n_envs - 1 - env) // n_envs for env in range(n_envs)]
        self.finished: list[tuple[float, int, int]] = []
        self.returns, self.lengths = [0.0] * n_envs, [0] * n_envs

    def add(self, transitions: Transitions, row: int) -> None:
        for env, ended in enumerate(transitions.ended(row)):
            self.returns[env] += float(transitions.rewards[row, env])
            self.lengths[env] += int(transitions.valid[row, env])
            if ended:
                self.finish(env, int(transitions.successes[row, env]))

    def finish(self, env: int, success: int = UNTOLD) -> None:
        if self.owed[env]:
            self.owed[env] -= 1
            self.finished.append((self.returns[env], self.lengths[env], success))
        self.returns[env], self.lengths[env] = 0.0, 0


def evaluate(
    policy: Decider,
    batch: EnvBatch,
    episodes: int,
    stochastic: bool,
    seed: int,
    cap: int,
    pulse: Pulse = lambda _: math.inf,
) -> Evaluation:
    """An episode that has not ended after `cap` steps is cut off there, with a warning."""
    n_envs = batch.info.n_envs
    tally = _Tally(episodes, n_envs)
    rng = stream(seed, Purpose.PREDICT) if stochastic else None
    restarts = 0
    while any(tally.owed):
        seeds = env_seeds(seed, Purpose.EVALUATION, restarts, range(n_envs))
        _play(policy, batch, batch.start(policy.plan, seeds, 0), tally, rng, cap, pulse)
        for env in range(n_envs):
            if tally.lengths[env] >= cap:
                warnings.warn(
                    f"An episode had not ended after {cap:,} steps, and was cut off there. "
                    "Set max_episode_steps to choose the limit.",
                    stacklevel=4,
                )
                tally.finish(env)
            tally.returns[env], tally.lengths[env] = 0.0, 0
        restarts += 1
    returns, lengths, successes = zip(*tally.finished, strict=True)
    told = [each == SUCCEEDED for each in successes if each != UNTOLD]
    spread = statistics.fmean(returns), statistics.pstdev(returns)
    success_rate = statistics.fmean(told) if told else None
    return Evaluation(*spread, episodes, statistics.fmean(lengths), returns, success_rate)


def _play(
    policy: Decider,
    batch: EnvBatch,
    into: Transitions,
    tally: _Tally,
    rng: np.random.Generator | None,
    cap: int,
    pulse: Pulse,
) -> None:
    """Step until no episode is owed, or one reaches `cap`."""
    plan = policy.plan
    controls = np.zeros((batch.info.n_envs, plan.actions.size))
    memories = np.zeros((batch.info.n_envs, policy.memory_size), np.float32)

    def note(row: int) -> None:
        tally.add(into, row)
        memories[into.restarts(row)] = 0

    def is_over() -> bool:
        return not any(tally.owed) or max(tally.lengths) >= cap

    def act(row: int) -> bool:
        if row:
            note(row - 1)
        masks = None if into.masks[row].all() else into.masks[row]
        is_stuck = masks is not None and any(map(plan.actions.without_legal_action, masks))
        if is_over() or is_stuck or not np.isfinite(into.observations[row]).all():
            return True
        controls[:], memories[:] = policy.decide(into.observed.at(row), masks, memories, rng)
        return False

    while not is_over():
        into = into.following(plan, _ROWS)
        rows = batch.run(into, act, controls, into.rewards.size, Recorder(), pulse)
        check_transitions(into.first(rows), plan, batch)
        if rows == _ROWS:
            note(rows - 1)
