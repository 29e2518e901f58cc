"""Collect many agents' experience in this process. A worker runs the same collector."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from paceline.collection.seeding import Purpose, env_seeds, make_key, rollout_noise
from paceline.collection.teams.protocols import Team, TeamRequest, TeamRollout
from paceline.collection.teams.stepper import TeamStepper
from paceline.collection.teams.table import Act, Table
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.agents.grouping import GroupKey
from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.stepping.infos import InfoSums
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks import backends
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats, SquashedGaussianHead
from paceline.timing.recording.recorder import Recorder

if TYPE_CHECKING:
    from paceline.networks.torch.inference import Inference

_NOISE_ROWS = 128
"""A group's noise is drawn for this many decisions at a time."""


class LocalTeamCollector:
    """A `TeamCollector` over one batch."""

    def __init__(self, batch: AgentBatch) -> None:
        self.info = batch.info
        self._batch = batch
        self._compute: Compute
        self._stepper: TeamStepper
        self._request: TeamRequest
        self._inferences: dict[GroupKey, Inference] = {}
        self._noise: dict[GroupKey, list[Iterator[Floats]]] = {}
        """The noise of each group that has acted in this rollout."""

    def load_actor(self, team: Team, compute: Compute) -> None:
        from paceline.collection.actors import acting_kernels  # It imports Numba.

        self._compute = compute
        self._inferences = {}
        for key, policy in team.policies.items():
            if not (policy.is_random or _is_sac_policy(policy)):
                for kernel in acting_kernels(policy):
                    kernel.load()
                self._inference_for(key, policy)

    def start(self, team: Team, seed: int, iteration: int) -> int:
        seeds = env_seeds(seed, Purpose.RESETS, iteration, self._batch.indices)
        self._stepper = TeamStepper(self._batch, team, seeds)
        return self._stepper.n_waiting

    def request(self, request: TeamRequest) -> None:
        self._request = request

    def receive(self, recorder: Recorder, on_progress: ProgressCallback) -> TeamRollout:
        request, stepper = self._request, self._stepper
        team = stepper.team = request.team
        self._noise = {}
        sums = [InfoSums(request.log_info) for _ in self._batch.envs if request.log_info]
        experiences = {}
        recorder.charge("other")
        with contextlib.ExitStack() as stack:
            bind = functools.partial(self._bind, stack)
            decisions = stepper.run(request.rows, bind, recorder, on_progress, sums)
            for key, table in stepper.tables.items():
                if key.label not in team.grouping.fixed:
                    critic = functools.partial(self._values, table)
                    experience = table.experience(critic if key in self._inferences else None)
                    if experience is not None:
                        experiences[key] = experience
                table.drop_samples()
        tables = stepper.tables
        newcomers = {key: tables[key].spaces for key in tables if key not in team.policies}
        statistics = [env.take_statistics() for env in self._batch.envs]
        episodes = stepper.take_episodes()
        return TeamRollout(decisions, experiences, episodes, newcomers, sums, statistics)

    def _bind(self, stack: contextlib.ExitStack, table: Table) -> Act:
        from paceline.collection.teams import actors  # It imports Numba.

        key = table.key
        policy = self._policy_of(table)
        if key not in self._noise:
            request = self._request
            stream = request.team.stream_of(key)
            noise_key = make_key(request.seed, Purpose.ACTIONS, request.iteration, stream)
            self._noise[key] = [_noise_of(noise_key, table, env) for env in self._batch.indices]
        if policy.is_random:
            return actors.act_at_random(table, self._noise[key])
        if _is_sac_policy(policy):
            return actors.act_with_sac(
                table, policy, self._noise[key], self._request.acts_at_random
            )
        inference = self._inference_for(key, policy)
        if inference is None:
            return actors.act_with_mlp(table, policy, self._noise[key])
        from paceline.networks.torch.runtime import using_threads

        stack.enter_context(using_threads(self._compute.threads))
        return actors.act_with_torch(table, policy, self._noise[key], inference)

    def _policy_of(self, table: Table) -> Policy:
        return self._request.team.policies.get(table.key, table.policy)

    def _inference_for(self, key: GroupKey, policy: Policy) -> "Inference | None":
        """The group's network in PyTorch, with the policy's weights. An MLP needs none."""
        if backends.FUSED.supports(policy.spec):
            return None
        if key not in self._inferences:
            from paceline.networks.torch.inference import Inference

            device = self._compute.device
            self._inferences[key] = Inference(policy.plan, policy.spec, device, is_training=True)
        self._inferences[key].load(policy.weights, policy.scaling)
        return self._inferences[key]

    def _values(self, table: Table, observed: FlatObservation, hidden_states: Floats) -> Floats:
        # A group may have sat the whole rollout out, and then still has its earlier weights loaded.
        inference = self._inference_for(table.key, self._policy_of(table))
        assert inference is not None
        return inference.run(observed, hidden_states)[1]

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return self._batch.call(name, args, kwargs)

    def close(self) -> None:
        self._batch.close()


def _noise_of(key: int, table: Table, env: int) -> Iterator[Floats]:
    """Each group has a stream in each environment, so workers change none of its numbers."""
    for first in itertools.count(step=_NOISE_ROWS):
        rows = range(first, first + _NOISE_ROWS)
        yield from rollout_noise(key, table.plan.actions, range(env, env + 1), rows)[:, 0]


def _is_sac_policy(policy: Policy) -> bool:
    return isinstance(policy.spec.actor.heads[0], SquashedGaussianHead)
