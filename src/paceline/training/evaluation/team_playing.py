"""Play whole episodes of a multi-agent environment, and summarise each policy's returns."""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from paceline.base.errors import InputError, short_repr
from paceline.base.text import printable
from paceline.base.warnings import warn
from paceline.collection.seeding import Purpose, action_noise, env_seeds, make_rng
from paceline.collection.teams.protocols import AgentEpisode, Team
from paceline.collection.teams.random_play import random_actions
from paceline.collection.teams.stepper import TeamStepper
from paceline.collection.teams.table import LiveAgent, Table
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.agents.grouping import Grouping, GroupKey, has_an_id
from paceline.envs.spaces.layout import Spaces
from paceline.envs.stepping.infos import FAILED, SUCCEEDED, UNREPORTED
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.policy import Policy
from paceline.timing.recording.recorder import Recorder
from paceline.training.evaluation.game_playing import play_agent_episodes
from paceline.training.evaluation.playing import Episode, Evaluation, summarize, warn_of_cut_off
from paceline.training.team_state import TeamState
from paceline.training.teams.new_policies import random_policy, require_no_saved_source

_ROWS_AT_A_TIME = 64
_MAX_POLICIES_SHOWN = 12


@dataclass(frozen=True, repr=False)
class TeamEvaluation(Evaluation):
    """An episode's return is the mean over the agents that are not held fixed."""

    policies: dict[str, Evaluation]
    """The same for each policy's agents, whether they are held fixed or not."""
    agents: dict[str, Evaluation]

    def __repr__(self) -> str:
        lines = [super().__repr__()]
        parts = self.policies if len(self.policies) > 1 else self.agents
        if 1 < len(parts) <= _MAX_POLICIES_SHOWN and not any(map(has_an_id, parts)):
            lines += [f"  {printable(name)}: {part}" for name, part in parts.items()]
        return "\n".join(lines)


def evaluate_team(
    current_team: Callable[[], TeamState],
    batch: AgentBatch,
    episodes: int,
    stochastic: bool,
    seed: int,
    step_limit: int,
    on_progress: ProgressCallback = lambda _: math.inf,
) -> TeamEvaluation:
    """Play in a batch of one environment. `current_team` is asked again every few steps."""
    (env,) = batch.envs
    state = current_team()
    seeds = env_seeds(seed, Purpose.EVALUATION, 0, range(1))
    stepper = TeamStepper(batch, _team_of(state), seeds)
    rng = make_rng(seed, Purpose.PREDICT)

    def bind(table: Table) -> Callable[[], LiveAgent | None]:
        policy = stepper.team.policies.get(table.key, table.policy)
        if table.policy.is_random:  # A table made for random play cannot serve a later network.
            policy = table.policy
        return functools.partial(_act, table, policy, rng, stochastic)

    def run(rows: int) -> int:
        decisions = stepper.run(rows, bind, Recorder(), on_progress, stops_at_reset=True)
        for table in stepper.tables.values():
            table.drop_samples()
        return len(decisions)

    if env.has_behaviors:
        finished_in_game = play_agent_episodes(stepper, lambda: run(1), episodes, step_limit)
        return _summary([[each] for each in finished_in_game], state)
    has_own_limit = env.time_limit < step_limit
    env.time_limit = min(env.time_limit, step_limit)
    steps = 0
    while stepper.n_episodes < episodes:
        if current_team() is not state:
            state = current_team()
            stepper.team = _team_of(state)
        episodes_before = stepper.n_episodes
        steps += run(_ROWS_AT_A_TIME)
        if stepper.n_episodes > episodes_before:
            if steps >= step_limit and not has_own_limit:
                warn_of_cut_off(step_limit)
            steps = 0
    played: list[list[AgentEpisode]] = [[] for _ in range(episodes)]
    for finished in stepper.take_episodes():
        if finished.number < episodes:
            played[finished.number].append(finished)
    return _summary(played, state)


def _team_of(state: TeamState) -> Team:
    stand_in = functools.partial(_stand_in, state.grouping)
    return Team(state.grouping, state.policies_by_key(), stand_in)


def _stand_in(grouping: Grouping, key: GroupKey, spaces: Spaces) -> Policy:
    require_no_saved_source(grouping, key)
    if key.label not in grouping.fixed:
        warn(
            f"Agents of the kind {short_repr(key.label)} appeared with spaces that training never "
            "met. They have no policy, and play at random."
        )
    return random_policy(spaces)


def _act(
    table: Table, policy: Policy, rng: np.random.Generator, stochastic: bool
) -> LiveAgent | None:
    slots = table.waiting_slots()
    observed, masks = table.observed.at(slots), table.masks[slots]
    if agent := table.first_non_finite(observed.vectors):
        return agent
    if policy.is_random:
        noise = action_noise(rng, table.plan.actions, len(slots))
        table.hand_out(random_actions(table.plan.actions, masks, noise))
    else:
        hidden_states = table.hidden_states[slots]
        given_masks = None if masks.all() else masks
        table.hand_out(
            *policy.decide(observed, given_masks, hidden_states, rng if stochastic else None)
        )
    return None


def _summary(played: list[list[AgentEpisode]], state: TeamState) -> TeamEvaluation:
    names = state.names_by_key()
    if not any(played):
        raise InputError("No agent had a turn in these episodes, so there is nothing to evaluate.")
    fixed = state.grouping.fixed
    of_learners = [[each for each in agents if each.group.label not in fixed] for agents in played]
    scored = of_learners if any(of_learners) else played
    overall = summarize([_mean_of(agents) for agents in scored if agents])
    return TeamEvaluation(
        **vars(overall),
        policies=_summaries(played, lambda each: names.get(each.group, each.group.label)),
        agents=_summaries(played, lambda each: each.agent),
    )


def _summaries(
    played: list[list[AgentEpisode]], name_of: Callable[[AgentEpisode], str]
) -> dict[str, Evaluation]:
    episodes_by_name = defaultdict(list)
    for agents in played:
        agents_by_name = defaultdict(list)
        for agent in agents:
            agents_by_name[name_of(agent)].append(agent)
        for name, own in agents_by_name.items():
            episodes_by_name[name].append(_mean_of(own))
    return {name: summarize(episodes_by_name[name]) for name in sorted(episodes_by_name)}


def _mean_of(agents: Iterable[AgentEpisode]) -> Episode:
    """An episode counts as a success if every agent that reported on it succeeded."""
    *_, returns, lengths, successes = zip(*agents, strict=True)
    success = next((each for each in (FAILED, SUCCEEDED) if each in successes), UNREPORTED)
    return Episode(statistics.fmean(returns), statistics.fmean(lengths), success)
