"""Read the mask and the reward of an agent's entry, and say whose they are if they are wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline.base.errors import short_repr
from paceline.collection.teams.table import LiveAgent
from paceline.envs.agents.interface import AgentId
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.results import as_reward
from paceline.envs.spaces.plan import MASK_KEY


def store_mask(agent: LiveAgent, slot: int, info: Mapping[str, Any]) -> bool:
    """Store the mask from the info or the observation. Return False if it allows nothing."""
    table = agent.table
    plan = table.plan
    given = info.get(MASK_KEY)
    mask = table.masks[slot]
    if given is not None and plan.actions.heads:
        try:
            mask[:] = agent.read_mask(given)
        except MalformedResultError as error:
            raise malformed(agent.id, error) from None
    elif plan.mask_columns is not None:
        mask[:] = table.observed.vectors[slot].take(plan.mask_columns)
    else:
        return True
    if not np.count_nonzero(mask):
        return False
    if len(plan.actions.heads) > 1 and (problem := plan.actions.explain_no_legal_action(mask)):
        raise malformed(agent.id, problem)
    return True


def reward_of(agent_id: AgentId, reward: Any) -> float:
    try:
        return float(reward) if isinstance(reward, int | float) else as_reward(reward)
    except CONVERSION_ERRORS:
        problem = f"the reward is {short_repr(reward)}, but one value was expected"
        raise malformed(agent_id, problem) from None


def of_agent(agent_id: AgentId, problem: object) -> str:
    return f"for the agent {short_repr(str(agent_id))}, {problem}"


def malformed(agent_id: AgentId, problem: object) -> MalformedResultError:
    return MalformedResultError(of_agent(agent_id, problem))
