"""The multi-agent environments of a run or a worker."""

import functools
import os
from typing import Any

import msgspec

from paceline.base.closing import close_each
from paceline.base.errors import InputError, did_you_mean
from paceline.envs.agents.interface import AgentEnv
from paceline.envs.results import add_location_to_errors, describe_location
from paceline.envs.stepping.transitions import EnvInfo, Roster


class AgentBatch:
    """Holds the environments that have these `indices` within the run.

    `label` is what error messages call them. With `reads_state`, the agents' spaces include that of
    the environment's state.
    """

    def __init__(
        self, envs: list[AgentEnv], indices: range, label: str, owns_envs: bool, reads_state: bool
    ) -> None:
        self.envs = envs
        self.indices = indices
        self._label = label
        self._owns_envs = owns_envs
        # Each is asked, since that may reset it. They then begin alike for any number of workers.
        rosters = [self._roster_of(i, reads_state) for i in range(len(envs))]
        first_spaces = next(iter(rosters[0].spaces.values()))
        identities = frozenset((os.getpid(), id(env.unwrapped)) for env in envs)
        self.info = EnvInfo(first_spaces, len(envs), None, identities, rosters[0])

    def _roster_of(self, i: int, reads_state: bool) -> Roster:
        env = self.envs[i]
        agents = env.possible_agents()
        with add_location_to_errors(functools.partial(self.location, i, 0)):
            if agents is None or reads_state:
                found = env.spaces_at_start()
            else:
                found = {agent: env.spaces_of(agent) for agent in agents}
            state = env.state_space() if reads_state else None
            spaces = {
                str(agent): msgspec.structs.replace(own, state=state)
                for agent, own in found.items()
            }
        return Roster(spaces, agents is not None, env.has_behaviors)

    def location(self, i: int, step: int) -> str:
        """Name the batch's environment `i` and one of its steps, to start an error message."""
        return describe_location(self._label, self.indices[i], step)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method of each environment, and return the results."""
        methods = []
        for env in self.envs:
            method = getattr(env.env, name, None) or getattr(env.unwrapped, name, None)
            if not callable(method):
                suggestion = did_you_mean(name, dir(env.unwrapped))
                raise InputError(f"{self._label} has no method {name!r}.{suggestion}")
            methods.append(method)
        return [method(*args, **kwargs) for method in methods]

    def close(self) -> None:
        """Close the environments if paceline made them. The user's own instance stays open."""
        envs = self.envs
        self.envs = []
        if self._owns_envs:
            close_each(envs)
