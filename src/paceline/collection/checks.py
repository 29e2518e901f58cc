"""Find what cannot be learned from in a rollout, and say in which environment and step it was."""

from typing import NamedTuple

import numpy as np

from paceline.base.errors import InputError, NonFiniteError
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.transitions import EnvBatch, Transitions


class _Fault(NamedTuple):
    steps: int
    """The number of rows that had been taken when the environment returned the value."""
    env: int
    problem: str


def check_transitions(transitions: Transitions, plan: SpacePlan, batch: EnvBatch) -> None:
    """Raise for the first reward, observation or mask in `transitions` that cannot be used.

    Acting stops at a bad observation or mask, so only the last row can hold one.
    """
    faults = _reward_faults(transitions) + _observation_faults(transitions, plan)
    if faults:
        first = min(faults, key=lambda fault: (fault.steps, fault.env))
        steps_ago = len(transitions.rewards) - first.steps
        raise NonFiniteError(f"{batch.location(first.env, steps_ago)}: {first.problem}.")
    last_masks = transitions.masks[-1]
    if not last_masks.all():
        has_option = [last_masks[:, columns].any(axis=1) for columns in plan.actions.head_columns]
        can_act = np.all(has_option, axis=0)
        if not can_act.all():
            env = int(can_act.argmin())
            problem = plan.actions.explain_no_legal_action(last_masks[env])
            raise InputError(f"{batch.location(env, 0)}: {problem}.")


def _reward_faults(transitions: Transitions) -> list[_Fault]:
    """The first reward that is not finite, if there is one."""
    is_finite = np.isfinite(transitions.rewards)
    if is_finite.all():
        return []
    row, env = np.argwhere(~is_finite)[0].tolist()
    return [_Fault(row + 1, env, f"the reward is {transitions.rewards[row, env]}")]


def _observation_faults(transitions: Transitions, plan: SpacePlan) -> list[_Fault]:
    """Check the observations that no actor has seen: the final ones, and those of the last row."""
    rows = len(transitions.rewards)
    finals = transitions.final_observations
    unseen = [(final.row + 1, final.env, final.observation.vectors) for final in finals]
    last_row = transitions.observations[-1]
    if np.isfinite(last_row).all() and np.isfinite([vector for _, _, vector in unseen]).all():
        return []
    unseen += [(rows, env, vector) for env, vector in enumerate(last_row)]
    faults = []
    for steps, env, vector in unseen:
        problem = plan.observations.explain_non_finite(vector)
        if problem:
            faults.append(_Fault(steps, env, problem))
    return faults
