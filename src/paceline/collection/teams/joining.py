"""Join the workers' rollouts into the one that a single process would have collected."""

from typing import Any

import numpy as np

from paceline.collection.teams.protocols import Experience, TeamRollout
from paceline.envs.spaces.observations import FlatObservation

_FIELDS_OF_BOOTSTRAPS = ("next_observed", "next_values")


def join_team_rollouts(parts: list[TeamRollout]) -> TeamRollout:
    """`parts` are in the order of their environments."""
    keys = dict.fromkeys(key for part in parts for key in part.experiences)
    experiences = {
        key: _join([part.experiences[key] for part in parts if key in part.experiences])
        for key in keys
    }
    episodes = [episode for part in parts for episode in part.episodes]
    return TeamRollout(
        decisions=np.sum([part.decisions for part in parts], axis=0),
        experiences=experiences,
        episodes=sorted(episodes, key=lambda episode: episode.row),
        newcomers={key: spaces for part in parts for key, spaces in part.newcomers.items()},
        sums=[each for part in parts for each in part.sums],
        statistics=[each for part in parts for each in part.statistics],
    )


def _join(parts: list[Experience]) -> Experience:
    steps = np.concatenate([part.steps for part in parts])
    bootstraps = np.concatenate([part.bootstraps for part in parts])
    # A stable sort keeps the order of the environments, and of the agents in each.
    order = steps.argsort(kind="stable")
    order_of_bootstraps = steps[bootstraps].argsort(kind="stable")
    fields = zip(Experience._fields, zip(*parts, strict=True), strict=True)
    return Experience._make(
        _concatenate(values, order_of_bootstraps if name in _FIELDS_OF_BOOTSTRAPS else order)
        for name, values in fields
    )


def _concatenate(values: tuple[Any, ...], order: Any) -> Any:
    if isinstance(values[0], FlatObservation):
        return FlatObservation(*(_concatenate(each, order) for each in zip(*values, strict=True)))
    return np.concatenate(values)[order]
