"""Evaluate whatever a run has trained, be it one policy or a team's."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from paceline.base.errors import InputError, short_repr
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.agents.grouping import Grouping
from paceline.envs.batch import AnyBatch
from paceline.envs.stepping.transitions import EnvInfo, ProgressCallback
from paceline.settings.common import Settings
from paceline.training.algorithm import Algorithm
from paceline.training.curriculum import Lessons, send_parameters
from paceline.training.evaluation.playing import Evaluation, episode_step_limit, evaluate
from paceline.training.evaluation.team_playing import evaluate_team
from paceline.training.starting import require_fit
from paceline.training.team_state import RunState, TeamState
from paceline.training.teams.forming import held_fixed
from paceline.training.teams.one_behavior import as_team_state, behaviors_in


class Evaluator:
    """Refuses environments that do not fit `state`, in a message that begins with `action`.

    `fixed` names agents that play something else than in training. Their policies are read now.
    """

    def __init__(
        self,
        action: str,
        algorithm: Algorithm[Any],
        settings: Settings,
        state: RunState,
        info: EnvInfo,
        fixed: Mapping[str, str],
    ) -> None:
        self._settings = settings
        self._step_limit = episode_step_limit(settings)
        self._held: TeamState | None = None
        """The team at the start, with the agents of `fixed` in groups of their own."""
        if fixed and not isinstance(state, TeamState):
            raise InputError(
                f"fixed names {short_repr(next(iter(fixed)))}, but this policy is a single "
                "agent's. Leave fixed out."
            )
        if isinstance(state, TeamState) and fixed and info.roster is not None:
            grouping = Grouping(state.grouping.policies, {**state.grouping.fixed, **fixed})
            require_fit(action, state, info, grouping)
            self._held = held_fixed(algorithm, state, grouping, info.roster, fixed)
        else:
            require_fit(action, state, info)

    def evaluate(
        self,
        state: RunState,
        lessons: Lessons,
        batch: AnyBatch,
        episodes: int,
        stochastic: bool,
        seed: int,
        on_progress: ProgressCallback = lambda _: math.inf,
    ) -> Evaluation:
        """`state` is the one that the evaluator was made with, or a later one of the same run."""
        options = (episodes, stochastic, seed, self._step_limit, on_progress)
        send_parameters(batch, self._settings, lessons)
        if batch.info.roster is not None and not isinstance(state, TeamState):
            state = as_team_state(state, behaviors_in(batch.info.roster)[0])
        if isinstance(state, TeamState):
            assert isinstance(batch, AgentBatch)
            team = self._with_held_agents(state)
            return evaluate_team(lambda: team, batch, *options)
        assert not isinstance(batch, AgentBatch)
        return evaluate(state.policy, batch, *options)

    def _with_held_agents(self, state: TeamState) -> TeamState:
        held = self._held
        if held is None:
            return state
        learning = [
            name for name, group in state.groups.items() if group.label not in held.grouping.fixed
        ]
        of_fixed = [name for name in held.groups if held.source_of(name) is not None]
        teams = dict.fromkeys(learning, state) | dict.fromkeys(of_fixed, held)
        return replace(
            held,
            groups={name: team.groups[name] for name, team in teams.items()},
            states={name: team.states[name] for name, team in teams.items()},
        )
