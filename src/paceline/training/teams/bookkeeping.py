"""Count a multi-agent rollout's decisions and episodes, and report each policy's metrics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from paceline.collection.teams.protocols import AgentEpisode, TeamRollout
from paceline.envs.agents.grouping import GroupKey
from paceline.envs.agents.statistics import Statistics
from paceline.runs.metrics import STATISTIC_PREFIX, policy_metric
from paceline.training.algorithm import Metrics
from paceline.training.bookkeeping import episode_metrics, metrics_row
from paceline.training.state import FinishedEpisodes
from paceline.training.team_state import TeamState

_MAX_POLICIES_LOGGED = 100


def count(rollout: TeamRollout, team: TeamState) -> tuple[TeamState, FinishedEpisodes]:
    """Return `team` with the rollout added, and the finished episodes of the agents that learn."""
    names = team.names_by_key()
    steps_by_row = team.steps + rollout.decisions.cumsum()
    by_group = defaultdict(list)
    for episode in rollout.episodes:
        by_group[episode.group].append(episode)
    states = dict(team.states)
    for key, episodes in by_group.items():
        state = states[names[key]]
        statistics = state.episodes.including(finished_episodes(episodes, steps_by_row, names))
        states[names[key]] = replace(state, episodes=statistics)
    for key, experience in rollout.experiences.items():
        state = states[names[key]]
        states[names[key]] = replace(
            state,
            steps=state.steps + len(experience.rewards),
            is_masked=state.is_masked or not experience.masks.all(),
        )
    of_learners = [each for each in rollout.episodes if each.group.label not in team.grouping.fixed]
    finished = finished_episodes(of_learners, steps_by_row, names)
    team = replace(
        team,
        states=states,
        steps=int(steps_by_row[-1]),
        iteration=team.iteration + 1,
        episodes=team.episodes.including(finished),
    )
    return team, finished


def finished_episodes(
    episodes: list[AgentEpisode], steps_by_row: NDArray[np.int64], names: Mapping[GroupKey, str]
) -> FinishedEpisodes:
    return FinishedEpisodes(
        steps=steps_by_row[[each.row for each in episodes]],
        envs=np.array([each.env for each in episodes], np.int64),
        returns=np.array([each.total_reward for each in episodes], np.float64),
        lengths=np.array([each.length for each in episodes], np.float64),
        successes=np.array([each.success for each in episodes], np.uint8),
        owners=[(each.agent, names[each.group]) for each in episodes],
    )


def team_metrics(
    team: TeamState, shared: Metrics, by_policy: Mapping[str, Metrics], rollout: TeamRollout
) -> Metrics:
    """An iteration's metrics. With a single policy, they have the names of a single agent's.

    `shared` are the algorithm's metrics that hold for all policies, and `by_policy` each one's own.
    """
    if len(team.groups) == 1:
        (name,) = team.groups
        own = by_policy.get(name, {})
        own = own | {metric: value for metric, value in shared.items() if metric not in own}
        return metrics_row(team, own, rollout.sums) | statistics_metrics([rollout])
    row = metrics_row(team, shared, rollout.sums) | statistics_metrics([rollout])
    names = list(team.groups)[:_MAX_POLICIES_LOGGED]
    # Reports chart only so many metrics, so every policy's returns come before any losses.
    parts = [(name, episode_metrics(team.states[name].episodes)) for name in names]
    parts += [(name, by_policy.get(name, {})) for name in names]
    for name, own in parts:
        row |= {policy_metric(name, metric): value for metric, value in own.items()}
    return row


def statistics_metrics(rollouts: Sequence[TeamRollout]) -> Metrics:
    """What the environments reported. A latest value is the first environment's that has one."""
    parts = [each for rollout in rollouts for each in reversed(rollout.statistics)]
    aggregated = Statistics.joined(parts).aggregated()
    return {STATISTIC_PREFIX + name: value for name, value in aggregated.items()}
