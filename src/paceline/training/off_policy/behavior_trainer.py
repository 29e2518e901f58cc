"""The off-policy loop for a Unity game, whose agents all feed one replay buffer.

Agents decide at times of their own, so there is no grid of steps to pause in. Each stretch of
`train_freq` steps is a small rollout instead. The run's steps are the transitions that were stored.
"""

import functools
import math
from dataclasses import replace
from typing import cast

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.collection.teams.protocols import (
    AgentEpisode,
    TeamCollector,
    TeamRequest,
    TeamRollout,
)
from paceline.kernels.parameters import PARAMETERS
from paceline.training.algorithm import Iteration
from paceline.training.bookkeeping import divergence_error, metrics_row
from paceline.training.normalizing import with_observations
from paceline.training.off_policy.loop import STEPS_PER_INTERVAL, OffPolicyLoop
from paceline.training.off_policy.storing import ExperienceWriter
from paceline.training.state import TrainingState
from paceline.training.teams.bookkeeping import finished_episodes, statistics_metrics
from paceline.training.teams.one_behavior import as_team, behaviors_in


class BehaviorTrainer(OffPolicyLoop):
    """A `Trainer`. The collector in its context is a `TeamCollector`."""

    _writer: ExperienceWriter
    _decisions_per_row: float
    _n_requests: int
    """It numbers the rollouts, so that each has noise of its own."""

    @property
    def _collector(self) -> TeamCollector:
        return cast(TeamCollector, self._context.collector)

    @functools.cached_property
    def _behavior(self) -> str:
        assert self._collector.info.roster is not None
        return behaviors_in(self._collector.info.roster)[0]

    def prepare(self, state: TrainingState) -> None:
        if self._has_episodes:
            return
        settings, context = self._settings, self._context
        team = as_team(state.policy, self._behavior)
        self._decisions_per_row = self._collector.start(team, context.seed, state.iteration)
        updates_per_step = settings.updates_per_step
        if not settings.is_update_count_a_ratio:
            updates_per_step *= settings.n_envs / self._decisions_per_row
        context.notify(settings.describe_rate(updates_per_step))
        self._say_if_updates_wait(state)
        self._writer = ExperienceWriter(self._buffer, state.policy.plan)
        self._n_requests = state.steps
        self._has_episodes = True
        context.recorder.charge("setup")

    def _run_interval(self, state: TrainingState, total_steps: int, is_first: bool) -> Iteration:
        first_step = state.steps
        last_step = min(total_steps, (first_step // STEPS_PER_INTERVAL + 1) * STEPS_PER_INTERVAL)
        recorder = self._context.recorder
        rollouts: list[TeamRollout] = []
        episodes: list[AgentEpisode] = []
        steps_after = []

        def show_progress(_steps: int = 0) -> float:
            return self._on_progress(state.steps - first_step)

        self._request(state, total_steps, is_first)
        while state.steps < last_step:
            rollout = self._collector.receive(recorder, show_progress)
            steps_before = state.steps
            state = self._store(rollout, state)
            episodes += [each._replace(row=len(rollouts)) for each in rollout.episodes]
            rollouts.append(rollout._replace(experiences={}))
            steps_after.append(state.steps)
            goes_on = state.steps < last_step
            if goes_on and self._settings.overlap:
                self._request(state, total_steps, is_first=False)
            recorder.charge("other")
            try:
                if count := self._updates_due(steps_before, state.steps):
                    self._learner.update(count, show_progress)
            except NonFiniteError as error:
                raise divergence_error(state.steps, error) from None
            recorder.charge("update")
            if goes_on and not self._settings.overlap:
                self._request(state, total_steps, is_first=False)

        names = {each.group: each.group.label for each in episodes}
        finished = finished_episodes(episodes, np.array(steps_after), names)
        state = self._end_interval(replace(state, episodes=state.episodes.including(finished)))
        sums = [each for rollout in rollouts for each in rollout.sums]
        metrics = metrics_row(state, self._learner.take_metrics(), sums)
        return Iteration(state, metrics | statistics_metrics(rollouts), finished)

    def _request(self, state: TrainingState, total_steps: int, is_first: bool) -> None:
        """The actor's weights are the learner's own arrays, which workers get a copy of now."""
        settings = self._settings
        weights = self._learner.views(PARAMETERS)
        of_actor = {name: each for name, each in weights.items() if name.startswith("actor.")}
        rows_left = math.ceil((total_steps - state.steps) / self._decisions_per_row)
        rows = min(settings.train_freq, rows_left)
        self._n_requests += 1
        request = TeamRequest(
            as_team(replace(state.policy, weights=of_actor), self._behavior),
            self._context.seed,
            self._n_requests,
            rows=rows,
            is_first=is_first,
            log_info=settings.log_info,
            acts_at_random=state.steps < settings.learning_starts,
        )
        self._collector.request(request)

    def _store(self, rollout: TeamRollout, state: TrainingState) -> TrainingState:
        """Add the rollout to the buffer, and return `state` with its steps and observations."""
        self._decisions_per_row = max(1.0, float(rollout.decisions.mean()))
        for experience in rollout.experiences.values():
            self._writer.add(experience)
            state = with_observations(experience.observed.vectors, state)
        self._learner.normalize_as(state)
        return replace(state, steps=self._buffer.end)

    def _updates_due(self, steps_before: int, steps: int) -> int:
        if steps <= self._last_step_without_updates:
            return 0
        if not self._settings.is_update_count_a_ratio:
            return int(self._settings.gradient_steps)
        ratio = self._settings.updates_per_step
        return int(ratio * steps) - int(ratio * max(steps_before, self._last_step_without_updates))
