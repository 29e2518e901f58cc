"""Play in a Unity game. It has no episodes of its own, so each agent's counts as one."""

import itertools
from collections import defaultdict
from collections.abc import Callable

from paceline.collection.teams.protocols import AgentEpisode
from paceline.collection.teams.stepper import TeamStepper
from paceline.collection.teams.table import LiveAgent
from paceline.envs.agents.interface import OPENING_STEPS
from paceline.envs.stepping.infos import UNREPORTED
from paceline.training.evaluation.playing import warn_of_cut_off


def play_agent_episodes(
    stepper: TeamStepper, step: Callable[[], object], episodes: int, step_limit: int
) -> list[AgentEpisode]:
    """Follow the first `episodes` to begin. Taking the first to end would favour the short ones.

    `step` takes one step. Agents that are held fixed are followed too, but count only if all are.
    """
    team = stepper.team
    fixed = team.grouping.fixed
    has_learners = any(key.label not in fixed for key in team.policies)
    counted: dict[int, LiveAgent] = {}
    others: dict[int, LiveAgent] = {}
    finished: dict[int, AgentEpisode] = {}

    def advance() -> None:
        step()
        finished.update((each.trajectory, each) for each in stepper.take_episodes())

    steps = last_start = 0
    while (len(counted) < episodes or steps < OPENING_STEPS) and steps - last_start < step_limit:
        n_before = len(counted)
        for table in stepper.tables.values():
            is_counted = table.key.label not in fixed or not has_learners
            (counted if is_counted else others).update(table.agents)
        if len(counted) > n_before:
            last_start = steps
        advance()
        steps += 1

    followed = _in_turns(counted)[:episodes] + _in_turns(others)[:episodes]
    for agent in followed:
        while agent.trajectory not in finished and steps - last_start < step_limit:
            advance()
            steps += 1
    if len(counted) < episodes or any(agent.trajectory not in finished for agent in followed):
        warn_of_cut_off(step_limit)
    return [finished.get(agent.trajectory) or _cut_off(agent) for agent in followed]


def _in_turns(agents: dict[int, LiveAgent]) -> list[LiveAgent]:
    """List the agents as they began, with the behaviours in turn, so that each has its share."""
    by_behavior = defaultdict(list)
    for agent in agents.values():
        by_behavior[agent.table.key].append(agent)
    turns = itertools.zip_longest(*by_behavior.values())
    return [agent for turn in turns for agent in turn if agent is not None]


def _cut_off(agent: LiveAgent) -> AgentEpisode:
    result = (agent.total_reward, agent.length, UNREPORTED)
    return AgentEpisode(0, agent.env, 0, agent.trajectory, str(agent.id), agent.table.key, *result)
