"""The setting `env_parameters`: numbers for the environment, their samplers and their curricula.

It is written as ML-Agents' `environment_parameters` is, and is kept as plain data in that form.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from paceline.base.errors import InputError, short_repr
from paceline.settings import structures
from paceline.settings.unity.sections import parse_section
from paceline.settings.values import Expected, Parser, boolean, choice, count, parse, real

if TYPE_CHECKING:
    from numpy.random import Generator

MAX_PARAMETERS = 100
MAX_LESSONS = 100
_MAX_INTERVALS = 100
_MAX_NAME = 200
_number = real(-1e38, 1e38)  # Unity takes float32.


class Sampler(NamedTuple):
    """Draws a parameter's value, when it is called with a NumPy generator."""

    kind: str
    numbers: tuple[float, ...]
    """The constant, the mean and the standard deviation, or the two ends of each interval."""
    seed: int | None = None
    """The seed of the sampler in Unity, if the settings give one."""

    def __call__(self, rng: "Generator") -> float:
        if self.kind == "constant":
            return self.numbers[0]
        if self.kind == "gaussian":
            mean, std = self.numbers
            return rng.normal(mean, std)
        intervals = self._intervals()
        # The point is uniform over all the intervals together, so a longer one is likelier.
        offset = rng.uniform(0, sum(high - low for low, high in intervals))
        for low, high in intervals:
            if offset <= high - low:
                return low + float(offset)
            offset -= high - low
        return intervals[-1][1]

    def _intervals(self) -> list[tuple[float, float]]:
        return list(zip(self.numbers[::2], self.numbers[1::2], strict=True))

    def __str__(self) -> str:
        if self.kind == "constant":
            return f"{self.numbers[0]:g}"
        if self.kind == "gaussian":
            return "normal, with mean {:g} and standard deviation {:g}".format(*self.numbers)
        spans = [f"from {low:g} to {high:g}" for low, high in self._intervals()]
        return f"uniform {' and '.join(spans)}"


class Criteria(NamedTuple):
    """When a lesson is complete."""

    measure: str = "reward"
    threshold: float = 0.0
    behavior: str | None = None
    """The policy whose episodes count. With None, all do."""
    min_lesson_length: int = 0
    signal_smoothing: bool = True
    require_reset: bool = False


class Lesson(NamedTuple):
    name: str
    sampler: Sampler
    criteria: Criteria | None = None
    """It is None for a parameter's last lesson."""


Curricula = dict[str, list[Lesson]]
"""Each parameter's lessons. A parameter without a curriculum has one lesson."""


def env_parameters(value: Any) -> dict[str, Any]:
    """Parse the setting. The result holds only plain values."""
    if isinstance(value, str):
        value = structures.keywords(value)
    if value is None:
        return {}
    if not isinstance(value, Mapping) or len(value) > MAX_PARAMETERS:
        raise Expected(f"a mapping of up to {MAX_PARAMETERS} parameters, such as '{{mass: 2}}'")
    return {_parameter_name(name): _parameter(str(name), each) for name, each in value.items()}


def curricula_of(parameters: Mapping[str, Any]) -> Curricula:
    """`parameters` is the parsed setting."""
    curricula = {}
    for name, given in parameters.items():
        if isinstance(given, dict) and "curriculum" in given:
            curricula[name] = list(map(_as_lesson, given["curriculum"]))
        else:
            curricula[name] = [Lesson(name, _as_sampler(given))]
    return curricula


def samplers_of(parameters: Mapping[str, Any], lessons: Mapping[str, int]) -> dict[str, Sampler]:
    """Each parameter's sampler in its lesson. A parameter that `lessons` lacks is in its first."""
    return {
        name: curriculum[min(lessons.get(name, 0), len(curriculum) - 1)].sampler
        for name, curriculum in curricula_of(parameters).items()
    }


def _as_lesson(lesson: dict[str, Any]) -> Lesson:
    criteria = lesson.get("completion_criteria")
    sampler = _as_sampler(lesson["value"])
    return Lesson(lesson["name"], sampler, None if criteria is None else Criteria(**criteria))


def _as_sampler(value: float | dict[str, Any]) -> Sampler:
    if isinstance(value, float):
        return Sampler("constant", (value,))
    kind, given = value["sampler_type"], value["sampler_parameters"]
    numbers = [given[key] for key in _SAMPLER_DEFAULTS[kind]]
    if kind == "multirangeuniform":
        numbers = [end for interval in given["intervals"] for end in interval]
    seed = given.get("seed", -1)
    return Sampler(kind, tuple(numbers), None if seed < 0 else seed)


def _parameter_name(name: Any) -> str:
    text = str(name)
    if not (0 < len(text) <= _MAX_NAME and text.isascii() and text.isprintable()):
        raise InputError(
            f"The parameter {short_repr(text)} needs a name of 1 to {_MAX_NAME} ASCII characters."
        )
    return text


def _parameter(name: str, value: Any) -> Any:
    if not (isinstance(value, Mapping) and "curriculum" in value):
        return _value(name, value)
    lessons = parse_section(name, value, {"curriculum": _unchanged}).get("curriculum")
    if not isinstance(lessons, list | tuple) or not 0 < len(lessons) <= MAX_LESSONS:
        raise InputError(
            f"{name}.curriculum must be a list of 1 to {MAX_LESSONS} lessons, each of which begins "
            "with `- name:`."
        )
    return {
        "curriculum": [
            _lesson(f"{name}.curriculum[{number}]", lesson, number, number == len(lessons) - 1)
            for number, lesson in enumerate(lessons)
        ]
    }


def _lesson(title: str, given: Any, number: int, is_last: bool) -> dict[str, Any]:
    parsers = {"name": _short_text, "value": _unchanged, "completion_criteria": _unchanged}
    keys = parse_section(title, given, parsers)
    for key in ["value"] if is_last else ["value", "completion_criteria"]:
        if key not in keys:
            raise InputError(f"{title} needs {key}.")
    lesson = {
        "name": keys.get("name", f"Lesson{number}"),
        "value": _value(f"{title}.value", keys["value"]),
    }
    if not is_last:  # ML-Agents ignores the criteria of the last lesson too.
        title += ".completion_criteria"
        criteria = parse_section(title, keys["completion_criteria"], _CRITERIA)
        if criteria.get("measure") == "progress":
            parse(f"{title}.threshold", real(0, 1), criteria.get("threshold", 0))
        lesson["completion_criteria"] = criteria
    return lesson


def _value(title: str, given: Any) -> float | dict[str, Any]:
    if not isinstance(given, Mapping):
        return parse(title, _number, given)
    parsers = {"sampler_type": choice(*_SAMPLER_DEFAULTS), "sampler_parameters": _unchanged}
    keys = parse_section(title, given, parsers)
    if len(keys) < len(parsers):
        raise InputError(f"{title} must be a number, or have sampler_type and sampler_parameters.")
    defaults = _SAMPLER_DEFAULTS[keys["sampler_type"]]
    title += ".sampler_parameters"
    own_parsers = {key: _SAMPLER_PARSERS.get(key, _number) for key in (*defaults, "seed")}
    numbers = defaults | parse_section(title, keys["sampler_parameters"], own_parsers)
    if numbers.get("min_value", 0) > numbers.get("max_value", 0):
        raise InputError(f"{title} has a min_value above its max_value.")
    return {"sampler_type": keys["sampler_type"], "sampler_parameters": numbers}


def _intervals(value: Any) -> list[list[float]]:
    rule = f"a list of 1 to {_MAX_INTERVALS} pairs [low, high], such as [[1, 2], [5, 8]]"
    if not isinstance(value, list | tuple) or not 0 < len(value) <= _MAX_INTERVALS:
        raise Expected(rule)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value):
        raise Expected(rule)
    intervals = [[_number(low), _number(high)] for low, high in value]
    if any(low > high for low, high in intervals):
        raise Expected(rule)
    return intervals


def _short_text(value: Any) -> str:
    if not isinstance(value, str | int | float) or len(str(value)) > _MAX_NAME:
        raise Expected(f"a name of up to {_MAX_NAME} characters")
    return str(value)


def _unchanged(value: Any) -> Any:
    return value


_SAMPLER_DEFAULTS: dict[str, dict[str, Any]] = {
    "constant": {"value": 0.0},
    "uniform": {"min_value": 0.0, "max_value": 1.0},
    "gaussian": {"mean": 1.0, "st_dev": 1.0},
    "multirangeuniform": {"intervals": [[0.0, 1.0]]},
}
_SAMPLER_PARSERS: dict[str, Parser[Any]] = {
    "seed": count(-1, 2**31 - 1),
    "st_dev": real(0, 1e38),
    "intervals": _intervals,
}
_CRITERIA: dict[str, Parser[Any]] = {
    "measure": choice("reward", "progress"),
    "threshold": _number,
    "behavior": _short_text,
    "min_lesson_length": count(0, 1_000_000),
    "signal_smoothing": boolean,
    "require_reset": boolean,
}
