"""Play whole episodes with a frozen policy, and summarise their returns."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from paceline.base.warnings import warn
from paceline.collection.checks import check_transitions
from paceline.collection.seeding import Purpose, env_seeds, make_rng
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.infos import SUCCEEDED, UNREPORTED
from paceline.envs.stepping.transitions import EnvBatch, ProgressCallback, Transitions
from paceline.settings.common import Settings
from paceline.timing.recording.recorder import Recorder

_MAX_EPISODE_STEPS = 100_000
_ROWS_AT_A_TIME = 64


class ActingPolicy(Protocol):
    """The part of a `Policy` that playing needs."""

    @property
    def plan(self) -> SpacePlan: ...

    @property
    def hidden_state_size(self) -> int: ...

    def decide(
        self, observed: Any, masks: Any, hidden_states: Any, rng: Any
    ) -> tuple[Any, Any]: ...


class Episode(NamedTuple):
    total_reward: float
    length: float
    success: int


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Raw returns of whole episodes. `std_return` is their population standard deviation."""

    mean_return: float
    std_return: float
    episodes: int
    mean_length: float
    returns: tuple[float, ...]
    success_rate: float | None
    """The share of successes among the episodes whose last `info` had `is_success`."""

    def __repr__(self) -> str:
        episodes = "1 episode" if self.episodes == 1 else f"{self.episodes:,} episodes"
        text = (
            f"Mean return {self.mean_return:.5g}, standard deviation {self.std_return:.3g}, "
            f"mean length {self.mean_length:.5g}, over {episodes}"
        )
        if self.success_rate is not None:
            text += f". Success rate {self.success_rate:.0%}"
        return text


def warn_of_cut_off(step_limit: int) -> None:
    warn(
        f"An episode had not ended after {step_limit:,} steps, and was cut off there. "
        "Set max_episode_steps to choose the limit."
    )


def summarize(episodes: Sequence[Episode]) -> Evaluation:
    returns, lengths, successes = zip(*episodes, strict=True)
    reported = [success == SUCCEEDED for success in successes if success != UNREPORTED]
    return Evaluation(
        mean_return=statistics.fmean(returns),
        std_return=statistics.pstdev(returns),
        episodes=len(returns),
        mean_length=statistics.fmean(lengths),
        returns=returns,
        success_rate=statistics.fmean(reported) if reported else None,
    )


def episode_step_limit(settings: Settings) -> int:
    """The length at which evaluation cuts off an episode that does not end by itself."""
    return max(_MAX_EPISODE_STEPS, settings.max_episode_steps or 0)


def unused_env_index(settings: Settings) -> int:
    """An `env_index` that neither training nor its periodic evaluation uses."""
    return settings.n_envs + 1 if settings.eval_every else settings.n_envs


class _Scoreboard:
    """Gives each environment a fixed share of the episodes.

    Taking the first episodes to end instead would favour the short ones.
    """

    def __init__(self, episodes: int, n_envs: int) -> None:
        self.remaining = [(episodes + n_envs - 1 - env) // n_envs for env in range(n_envs)]
        self.finished: list[Episode] = []
        self.returns = [0.0] * n_envs
        self.lengths = [0] * n_envs

    def add_step(self, transitions: Transitions, row: int) -> None:
        for env, has_ended in enumerate(transitions.ended(row)):
            self.returns[env] += float(transitions.rewards[row, env])
            self.lengths[env] += int(transitions.valid[row, env])
            if has_ended:
                self.finish_episode(env, int(transitions.successes[row, env]))

    def finish_episode(self, env: int, success: int = UNREPORTED) -> None:
        if self.remaining[env]:
            self.remaining[env] -= 1
            self.finished.append(Episode(self.returns[env], self.lengths[env], success))
        self.discard_episode(env)

    def discard_episode(self, env: int) -> None:
        self.returns[env] = 0.0
        self.lengths[env] = 0


def evaluate(
    policy: ActingPolicy,
    batch: EnvBatch,
    episodes: int,
    stochastic: bool,
    seed: int,
    step_limit: int,
    on_progress: ProgressCallback = lambda _: math.inf,
) -> Evaluation:
    """An episode that has not ended after `step_limit` steps is cut off there, with a warning."""
    n_envs = batch.info.n_envs
    scoreboard = _Scoreboard(episodes, n_envs)
    rng = make_rng(seed, Purpose.PREDICT) if stochastic else None
    restarts = 0
    while any(scoreboard.remaining):
        seeds = env_seeds(seed, Purpose.EVALUATION, restarts, range(n_envs))
        start = batch.start(policy.plan, seeds, 0)
        _play(policy, batch, start, scoreboard, rng, step_limit, on_progress)
        for env in range(n_envs):
            if scoreboard.lengths[env] >= step_limit:
                warn_of_cut_off(step_limit)
                scoreboard.finish_episode(env)
            else:
                scoreboard.discard_episode(env)  # All the environments are reset together.
        restarts += 1
    return summarize(scoreboard.finished)


def _play(
    policy: ActingPolicy,
    batch: EnvBatch,
    transitions: Transitions,
    scoreboard: _Scoreboard,
    rng: np.random.Generator | None,
    step_limit: int,
    on_progress: ProgressCallback,
) -> None:
    """Step on from `transitions` until no episode remains, or until one reaches `step_limit`."""
    plan = policy.plan
    env_actions = np.zeros((batch.info.n_envs, plan.actions.size))
    hidden_states = np.zeros((batch.info.n_envs, policy.hidden_state_size), np.float32)

    def record(row: int) -> None:
        scoreboard.add_step(transitions, row)
        hidden_states[transitions.restarts(row)] = 0

    def is_over() -> bool:
        return not any(scoreboard.remaining) or max(scoreboard.lengths) >= step_limit

    def act(row: int) -> bool:
        """Set the actions of a row, or return True to stop stepping."""
        if row > 0:
            record(row - 1)
        masks = None if transitions.masks[row].all() else transitions.masks[row]
        lacks_action = masks is not None and any(map(plan.actions.explain_no_legal_action, masks))
        if is_over() or lacks_action or not np.isfinite(transitions.observations[row]).all():
            return True
        observed = transitions.observed.at(row)
        env_actions[:], hidden_states[:] = policy.decide(observed, masks, hidden_states, rng)
        return False

    while not is_over():
        transitions = transitions.allocate_next(plan, _ROWS_AT_A_TIME)
        max_steps = transitions.rewards.size
        rows = batch.run(transitions, act, env_actions, max_steps, Recorder(), on_progress)
        check_transitions(transitions.first(rows), plan, batch)
        if rows == _ROWS_AT_A_TIME:
            record(rows - 1)
