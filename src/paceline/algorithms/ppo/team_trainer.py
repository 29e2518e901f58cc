"""PPO's loop for many agents. Each policy learns by itself, from the decisions of its own group.

That is independent PPO (de Witt et al., 2020, "Is independent learning all you need in the
StarCraft multi-agent challenge?"). With a critic that sees the state it is MAPPO (Yu et al., 2022,
"The surprising effectiveness of PPO in cooperative multi-agent games").
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues
from paceline.algorithms.ppo.team_batches import TeamBatchMaker
from paceline.algorithms.ppo.updating import (
    NO_LOSSES,
    Updater,
    is_worth_an_update,
    scheduled_metrics,
    std_metrics,
)
from paceline.base.errors import NonFiniteError, short_repr
from paceline.collection.seeding import Purpose, make_rng
from paceline.collection.teams.protocols import Team, TeamRequest, TeamRollout
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.compute import choose_compute
from paceline.training.algorithm import Iteration, Metrics, TeamContext
from paceline.training.bookkeeping import divergence_error
from paceline.training.team_state import TeamState
from paceline.training.teams import bookkeeping
from paceline.training.teams.forming import with_newcomers
from paceline.training.teams.new_policies import PolicyMaker


class PPOTeamTrainer:
    """A `Trainer` whose logging interval is one rollout, and an update of each policy."""

    def __init__(
        self,
        state: TeamState,
        settings: PPOSettings,
        context: TeamContext,
        maker: PolicyMaker,
    ) -> None:
        self._settings = settings
        self._context = context
        self._maker = maker
        self._updaters: dict[str, Updater] = {}
        self._batch_makers: dict[str, TeamBatchMaker] = {}
        self._add_learners(state)
        self._has_episodes = False
        """Whether the environments are in episodes that the next rollout can go on with."""
        self._pending: TeamRequest | None = None
        """The request that the collector is working on."""
        self._decisions_per_row = 1.0
        """How many decisions a step of all the environments has lately held."""

    def _add_learners(self, state: TeamState) -> None:
        context = self._context
        for name, own in state.states.items():
            if name not in self._updaters and state.source_of(name) is None:
                compute = choose_compute(own.policy.spec, self._settings, self._settings.batch_size)
                self._updaters[name] = Updater(
                    own, self._settings, compute, context.recorder, context.notify
                )

    def restart_episodes(self) -> None:
        self._has_episodes = False

    def prepare(self, state: TeamState) -> None:
        # If the last call of `train` left an overlapped rollout behind, its steps are dropped.
        if self._has_episodes and self._pending is None:
            return
        self._pending = None
        context = self._context
        n_waiting = context.collector.start(self._maker.team(state), context.seed, state.iteration)
        self._decisions_per_row = max(1, n_waiting)
        self._batch_makers = {}
        self._has_episodes = True
        context.recorder.charge("setup")

    def train(
        self, state: TeamState, total_steps: int, on_progress: ProgressCallback
    ) -> Iterator[Iteration]:
        schedule = self._settings.schedule()
        recorder = self._context.recorder
        self.prepare(state)
        request = self._request_rollout(state, total_steps, is_first=True)
        while True:
            rollout = self._context.collector.receive(recorder, on_progress)
            self._pending = None
            if rollout.newcomers:
                state = with_newcomers(state, rollout.newcomers, self._maker)
                self._add_learners(state)
            collected_by = self._policies_that_acted(request.team, state)
            state, finished = bookkeeping.count(rollout, state)
            self._decisions_per_row = max(1.0, float(rollout.decisions.mean()))
            if self._settings.overlap and state.steps < total_steps:
                # Workers collect the next rollout during the update, with the policies before it.
                self._request_rollout(state, total_steps, is_first=False)
            scheduled = schedule(max(0.0, 1 - state.steps / total_steps))
            recorder.charge("other")

            state, by_policy = self._update_each(
                rollout, collected_by, scheduled, state, on_progress
            )
            shared = scheduled_metrics(scheduled)
            metrics = bookkeeping.team_metrics(state, shared, by_policy, rollout)
            yield Iteration(state, metrics, finished)

            if state.steps >= total_steps:
                return
            request = self._pending or self._request_rollout(state, total_steps, is_first=False)

    def _request_rollout(
        self, state: TeamState, total_steps: int, *, is_first: bool
    ) -> TeamRequest:
        """Ask for `n_steps` from each environment, or for as many as should fill the budget.

        The number is settled beforehand, so that it cannot depend on the workers.
        """
        n_steps = self._settings.n_steps
        self._pending = TeamRequest(
            self._maker.team(state),
            self._context.seed,
            state.iteration,
            rows=min(n_steps, math.ceil((total_steps - state.steps) / self._decisions_per_row)),
            noise_rows=n_steps,
            is_first=is_first,
            log_info=self._settings.log_info,
        )
        self._context.collector.request(self._pending)
        return self._pending

    def _policies_that_acted(self, requested: Team, state: TeamState) -> Team:
        """A newcomer acted with its first policy, which `state` still has."""
        current = self._maker.team(state)
        return current._replace(policies={**current.policies, **requested.policies})

    def _update_each(
        self,
        rollout: TeamRollout,
        collected_by: Team,
        scheduled: ScheduledValues,
        state: TeamState,
        on_progress: ProgressCallback,
    ) -> tuple[TeamState, dict[str, Metrics]]:
        """Update each policy that has samples. Return the new state, and each policy's metrics."""
        n_decisions = int(rollout.decisions.sum())
        states = dict(state.states)
        metrics = {}
        for name, updater in self._updaters.items():
            key = state.key_of(name)
            experience = rollout.experiences.get(key)
            losses = NO_LOSSES
            if experience is not None and is_worth_an_update(
                len(experience.rewards), len(rollout.decisions), self._settings
            ):
                if name not in self._batch_makers:
                    self._batch_makers[name] = TeamBatchMaker(self._settings, updater.learner)
                batch, own = self._batch_makers[name].make_batch(
                    experience, collected_by.policies[key], states[name]
                )
                stream = collected_by.stream_of(key)
                rng = make_rng(self._context.seed, Purpose.MINIBATCHES, state.iteration, 0, stream)
                try:
                    states[name], losses = updater.update(
                        batch, scheduled, own, rng, lambda _: on_progress(n_decisions)
                    )
                except NonFiniteError as error:
                    cause = NonFiniteError(f"for the policy {short_repr(name)}, {error}")
                    raise divergence_error(state.steps, cause) from None
            metrics[name] = losses | std_metrics(states[name].policy)
        return replace(state, states=states), metrics
