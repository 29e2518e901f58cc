"""A behaviour's spaces, and the translation of its agents' observations, masks and actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline.base.errors import short_repr
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import Group, Leaf, Node, Spaces
from paceline.envs.spaces.plan import MASK_KEY
from paceline.envs.unity.messages import ProtocolError
from paceline.envs.unity.sensors import Sensor

_ACTION_DIVISOR = 3
"""ML-Agents' PPO clips a continuous action to this distance from 0, and then divides it by that."""
_MAX_OUTPUTS = 65_536
_MAX_SENSORS = 1000
_NO_INFO: Mapping[str, Any] = {}


class Behavior:
    """It is described by Unity's brain parameters, and by the first message of one of its agents.

    With one sensor an observation is an array, and with several it is a tuple in Unity's order. An
    action of both kinds is a dict with the keys `continuous` and `discrete`.
    """

    def __init__(self, parameters: Any, first_agent: Any, flatten_images: bool = False) -> None:
        self.name: str = parameters.name.partition("?team=")[0]
        """All of a behaviour's teams have this name."""
        self._n_continuous: int = parameters.actions.n_continuous
        self._branches: list[int] = list(parameters.actions.branch_sizes)
        self._is_old = not (self._n_continuous or self._branches)
        """Whether it speaks a protocol before 1.3, which has one list for either kind of action."""
        if self._is_old and parameters.old_is_continuous:
            self._n_continuous = sum(parameters.old_action_sizes[:1])
        elif self._is_old:
            self._branches = list(parameters.old_action_sizes)
        self._n_options = sum(self._branches)
        self._require_plausible(len(first_agent.observations))
        self.sensors = [Sensor(each, flatten_images) for each in first_agent.observations]
        self.spaces = Spaces(self._observation_space(), self._action_space())

    def _require_plausible(self, n_sensors: int) -> None:
        if n_sensors > _MAX_SENSORS:
            raise self._error(f"has more than {_MAX_SENSORS:,} sensors")
        are_positive = self._n_continuous >= 0 and min(self._branches, default=1) > 0
        if not are_positive or self._n_continuous + self._n_options > _MAX_OUTPUTS:
            raise self._error(
                f"has {self._n_continuous} continuous actions and the branches "
                f"{short_repr(self._branches)}. Each branch needs an option, and the limit is "
                f"{_MAX_OUTPUTS:,} in all"
            )

    def _observation_space(self) -> Node:
        if len(self.sensors) == 1:
            return self.sensors[0].space
        return Group("tuple", tuple(enumerate(sensor.space for sensor in self.sensors)))

    def _action_space(self) -> Node:
        size, branches = self._n_continuous, self._branches
        continuous = Leaf(
            "box", (size,), "float32", (-1.0,) * size, (1.0,) * size, divisor=_ACTION_DIVISOR
        )
        if not branches:
            return continuous
        shape = () if len(branches) == 1 else (len(branches),)
        highest = tuple(count - 1 for count in branches)
        discrete = Leaf("choice", shape, "int64", (0,) * len(branches), highest)
        if not size:
            return discrete
        return Group("dict", (("continuous", continuous), ("discrete", discrete)))

    def observation_of(self, agent: Any) -> Any:
        observations = agent.observations
        if len(observations) != len(self.sensors):
            raise self._error(
                f"has agents with {len(self.sensors)} and with {len(observations)} sensors. Give "
                "them all the same, or give them different behaviour names"
            )
        if len(observations) == 1:
            return self.sensors[0].read(observations[0])
        return tuple(map(Sensor.read, self.sensors, observations))

    def info_of(self, agent: Any) -> Mapping[str, Any]:
        """Unity flags the forbidden options, where our masks flag the legal ones."""
        forbidden = agent.forbidden
        if not (forbidden and self._branches):
            return _NO_INFO
        if len(forbidden) != self._n_options:
            raise self._error(f"has {self._n_options} options, but a mask of {len(forbidden)}")
        return {MASK_KEY: np.frombuffer(forbidden, np.uint8) == 0}

    def idle_action(self, info: Mapping[str, Any]) -> Any:
        """Zero for each continuous action, and the first legal option of each branch."""
        plan = ActionPlan(self.spaces.action)
        scores = info.get(MASK_KEY, np.ones(plan.n_logits))
        (row,) = plan.choose(scores[None], None, np.zeros((1, plan.n_gaussian)))
        return plan.reader(row)()

    def add_action(self, actions: Any, action: Any) -> None:
        """Append an action of the behaviour's space to a message's list of actions."""
        if self._is_old:
            actions.add(old_actions=np.asarray(action, "<f4").tobytes())
        elif not self._branches:
            actions.add(continuous=np.asarray(action, "<f4").tobytes())
        elif not self._n_continuous:
            actions.add(discrete=np.ravel(action).tolist())
        else:
            continuous = np.asarray(action["continuous"], "<f4").tobytes()
            actions.add(continuous=continuous, discrete=np.ravel(action["discrete"]).tolist())

    def _error(self, problem: str) -> ProtocolError:
        return ProtocolError(f"the behaviour {short_repr(self.name)} {problem}")
