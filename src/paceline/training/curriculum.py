"""Give environments their `env_parameters`, and move each parameter through its lessons."""

import collections
import statistics
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.text import printable
from paceline.base.warnings import warn
from paceline.runs.metrics import LESSON_PREFIX
from paceline.settings.common import Settings
from paceline.settings.unity.parameters import Criteria, Lesson, curricula_of, samplers_of
from paceline.training.state import FinishedEpisodes
from paceline.training.team_state import RunState, TeamState

METHOD = "set_env_parameters"
_WEIGHT_OF_THE_PAST = 0.25
"""ML-Agents smooths the measure of a lesson with this weight."""

Lessons = Mapping[str, int]
"""The number of each parameter's current lesson. A parameter that is absent is in its first."""


class _Envs(Protocol):
    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]: ...


def send_parameters(envs: _Envs, settings: Settings, lessons: Lessons) -> None:
    """`envs` is a batch or a collector."""
    if not settings.env_parameters:
        return
    try:
        envs.call(METHOD, (samplers_of(settings.env_parameters, lessons),), {})
    except (InputError, AttributeError) as error:  # A Gymnasium vector raises the latter.
        if METHOD not in str(error):
            raise
        names = ", ".join(settings.env_parameters)
        raise InputError(
            f"env_parameters, which is environment_parameters in an ML-Agents file, gives {names}, "
            f"but the environment has no method {METHOD}(samplers) to take them. Add it, as "
            "docs/ml-agents.md shows, or give --env-parameters none."
        ) from None


class Advance(NamedTuple):
    """The parameters that have reached their next lessons."""

    lessons: dict[str, int]
    needs_reset: bool


class Curriculum:
    """Holds the evidence that the current lessons have gathered, during one call of `learn`."""

    def __init__(self, settings: Settings) -> None:
        self._curricula = curricula_of(settings.env_parameters)
        self._evidence: dict[str, _Evidence] = {}

    def _number(self, name: str, lessons: Lessons) -> int:
        """A resumed run may have been given a shorter curriculum."""
        return min(lessons.get(name, 0), len(self._curricula[name]) - 1)

    def _lesson(self, name: str, lessons: Lessons) -> Lesson:
        return self._curricula[name][self._number(name, lessons)]

    def describe(self, lessons: Lessons, names: Iterable[str] | None = None) -> list[str]:
        """A line for each of these parameters, or for all."""
        lines = []
        for name in self._curricula if names is None else names:
            lesson, n_lessons = self._lesson(name, lessons), len(self._curricula[name])
            line = f"Parameter {name}: {lesson.sampler}"
            if n_lessons > 1:
                number = self._number(name, lessons)
                line += f", in lesson {number} ({printable(lesson.name)})"
            lines.append(f"{line}.")
        return lines

    def metrics(self, lessons: Lessons) -> dict[str, int]:
        return {
            LESSON_PREFIX + name: self._number(name, lessons)
            for name, curriculum in self._curricula.items()
            if len(curriculum) > 1
        }

    def warn_of_unknown_policies(self, state: RunState) -> None:
        if not isinstance(state, TeamState):
            return
        criteria = [lesson.criteria for each in self._curricula.values() for lesson in each]
        watched = {each.behavior for each in criteria if each and each.behavior is not None}
        for name in sorted(watched - set(state.groups)):
            warn(
                f"A lesson waits for the episodes of {short_repr(name)}, which has not appeared "
                f"so far.{did_you_mean(name, state.groups)}"
            )

    def advance(self, lessons: Lessons, finished: FinishedEpisodes, progress: float) -> Advance:
        """Weigh an iteration's episodes. `progress` is the share of the budget that is used."""
        reached = {}
        needs_reset = False
        for name in self._curricula:
            criteria = self._lesson(name, lessons).criteria
            if criteria is None:
                continue
            evidence = self._evidence.setdefault(name, _Evidence(criteria))
            if evidence.completes_the_lesson(finished, progress):
                del self._evidence[name]
                reached[name] = self._number(name, lessons) + 1
                needs_reset |= criteria.require_reset
        return Advance(reached, needs_reset)


class _Evidence:
    """The returns of a lesson's latest episodes."""

    def __init__(self, criteria: Criteria) -> None:
        self._criteria = criteria
        window = max(1, criteria.min_lesson_length)
        self._returns: collections.deque[float] = collections.deque(maxlen=window)
        self._smoothed: float | None = None

    def completes_the_lesson(self, finished: FinishedEpisodes, progress: float) -> bool:
        criteria = self._criteria
        returns = finished.returns.tolist()
        if criteria.behavior is not None and len(finished.owners):
            policies = (policy for _, policy in finished.owners)
            pairs = zip(returns, policies, strict=True)
            returns = [each for each, policy in pairs if policy == criteria.behavior]
        self._returns.extend(returns)
        if len(self._returns) < criteria.min_lesson_length:
            return False
        if criteria.measure == "progress":
            return progress > criteria.threshold
        if not self._returns:
            return False
        measure = statistics.fmean(self._returns)
        if criteria.signal_smoothing and self._smoothed is not None:
            measure += _WEIGHT_OF_THE_PAST * (self._smoothed - measure)
        self._smoothed = measure
        return measure > criteria.threshold
