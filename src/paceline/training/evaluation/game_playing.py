"""Play in a Unity game. It has no episodes of its own, so each agent's counts as one."""

import itertools
from collections.abc import Callable

from paceline.collection.teams.protocols import AgentEpisode
from paceline.collection.teams.stepper import TeamStepper
from paceline.collection.teams.table import LiveAgent
from paceline.envs.stepping.infos import UNREPORTED
from paceline.training.evaluation.playing import warn_of_cut_off


def play_agent_episodes(
    stepper: TeamStepper, step: Callable[[], object], episodes: int, step_limit: int
) -> list[AgentEpisode]:
    """Follow the first `episodes` to begin. Taking the first to end would favour the short ones.

    `step` takes one step. Agents that are held fixed are followed too, but do not count.
    """
    fixed = stepper.team.grouping.fixed
    followed: dict[int, LiveAgent] = {}
    finished: list[AgentEpisode] = []
    n_counted = 0
    newest = -1
    steps_since_a_start = 0
    while followed or n_counted < episodes:
        for agent in _joined_after(stepper, newest):
            newest = max(newest, agent.trajectory)
            if n_counted < episodes:
                followed[agent.trajectory] = agent
                n_counted += agent.table.key.label not in fixed
                steps_since_a_start = 0
        if steps_since_a_start >= step_limit:
            warn_of_cut_off(step_limit, "Give the agent a Max Step in Unity.")
            return finished + list(map(_cut_off, followed.values()))
        step()
        steps_since_a_start += 1
        finished += [
            each for each in stepper.take_episodes() if followed.pop(each.trajectory, None)
        ]
    return finished


def _joined_after(stepper: TeamStepper, trajectory: int) -> list[LiveAgent]:
    """The behaviours take turns in the list, so that each has its share of a few episodes."""
    by_behavior = [
        [agent for agent in table.agents.values() if agent.trajectory > trajectory]
        for table in stepper.tables.values()
    ]
    return [agent for turn in itertools.zip_longest(*by_behavior) for agent in turn if agent]


def _cut_off(agent: LiveAgent) -> AgentEpisode:
    result = (agent.total_reward, agent.length, UNREPORTED)
    return AgentEpisode(0, agent.env, 0, agent.trajectory, str(agent.id), agent.table.key, *result)
