"""What an algorithm declares of its settings, for the packages below it to read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings import sb3_habits
from paceline.settings.common import Settings
from paceline.settings.fields import Field, fields_of, parse_fields, to_plain
from paceline.settings.recipes import EnvKind
from paceline.settings.values import choice, parse

schema_sources: list[Callable[[], Iterable["Schema"]]] = []
"""Functions that give every algorithm's schema, so that an error can say who has a setting.

The package `algorithms` adds its table here. They are called only for an error, since they import
the settings of every algorithm.
"""

UNNAMED_ALGORITHM = "ppo"
"""A file that paceline writes names its algorithm under `algo`, unless it is this one."""

_RUN_ADVICE = "Use {agent} (--algo {algorithm}) for that run, or choose another folder."
_FEATURES = {
    "lstm_hidden_size": "LSTMs",
    "sequence_length": "LSTMs",
    "encoder": "encoders for images",
    "features_dim": "encoders for images",
}
"""The feature that a setting belongs to, where its name does not say so."""


class Schema(NamedTuple):
    """One algorithm's settings and recipes. Making one must not import NumPy."""

    algorithm: str
    """The algorithm's name in the table of algorithms and in files, such as `ppo`."""
    settings_type: type[Settings]
    recipes: Mapping[str, Mapping[str, Any]]
    """Named sets of settings. They include `recipes.PLAIN_RECIPE`, which changes nothing."""
    default_recipe: Callable[[object, EnvKind], str]
    """Chooses a recipe for an environment, when the user names none."""
    defaults_for: Callable[[EnvKind], Mapping[str, Any]]
    """Gives the settings that a kind of environment calls for, which any recipe may override."""
    network_settings: tuple[str, ...]
    """The settings that shape the network, and so cannot change for a saved policy."""

    @property
    def class_name(self) -> str:
        """The name of the algorithm's agent, such as `PPO`, for messages."""
        return self.algorithm.upper()

    @property
    def fields(self) -> dict[str, Field]:
        settings_type: type = self.settings_type
        return fields_of(settings_type)

    def sole_default_recipe(self) -> str | None:
        """The recipe that applies if the user names none, unless the environment chooses that."""
        names = {self.default_recipe(None, EnvKind(continuous)) for continuous in (False, True)}
        return names.pop() if len(names) == 1 else None

    def parse(self, given: Mapping[str, Any], also_known: tuple[str, ...] = ()) -> dict[str, Any]:
        """Check each name and value. `also_known` are the caller's own keys, for suggestions."""
        sb3_habits.refuse_keywords(self.class_name, given, self.fields)
        if "algo" in given:
            raise self._algo_error(given["algo"])
        if "steps" in given:
            raise InputError(
                f"steps is not a setting. Pass it to learn: learn({short_repr(given['steps'])})."
            )
        unknown = [name for name in given if name not in self.fields]
        if unknown:
            raise self._unknown_setting_error(unknown[0], also_known)
        return parse_fields(self.settings_type, given)

    def _algo_error(self, algorithm: Any) -> InputError:
        known = _known_schemas()
        named = [each for each in known if each.algorithm == str(algorithm).strip().lower()]
        classes = _listed([f"paceline.{each.class_name}" for each in named or known], "or")
        return InputError(
            f"algo is not a setting: each algorithm has its own class. Use {classes}, without algo."
        )

    def _unknown_setting_error(self, name: str, also_known: tuple[str, ...]) -> InputError:
        meant = sb3_habits.our_name_for(name) or name
        owners = [each for each in _known_schemas() if meant in each.fields]
        if owners and meant not in self.fields:
            feature = _FEATURES.get(meant, "it" if meant == name else f"it, as {meant}")
            return InputError(
                f"There is no setting {short_repr(name)} for {self.class_name}. "
                f"{_only(owners, feature)}, or leave {name} out."
            )
        algo_flag = "" if self.algorithm == UNNAMED_ALGORITHM else f" --algo {self.algorithm}"
        return InputError(
            f"There is no setting {short_repr(name)}."
            + (
                did_you_mean(meant, [*self.fields, *also_known])
                or f" `paceline train{algo_flag} --help` lists them."
            )
        )

    def parse_recipe(self, name: Any) -> str:
        word = str(name).strip().lower()
        if word not in self.recipes:
            owners = [each for each in _known_schemas() if word in each.recipes]
            if owners:
                raise InputError(
                    f"recipe={short_repr(name)} is not valid for {self.class_name}, whose recipes "
                    f"are {_listed(list(self.recipes), 'and')}. {_only(owners, 'that one')}, or "
                    "choose another recipe."
                )
        return parse("recipe", choice(*self.recipes), name)

    def plain(self, parsed: Mapping[str, Any]) -> dict[str, Any]:
        """Every setting as a file holds it, with the defaults for those that `parsed` lacks."""
        return to_plain(self.settings_type(**parsed))

    def require_own(self, algorithm: str | None, advice: str = _RUN_ADVICE) -> "Schema":
        """A `SchemaLookup` that gives this schema, and refuses the files of other algorithms.

        `advice` ends the error. In it, `{agent}` and `{algorithm}` are those of the file.
        """
        if algorithm is None or algorithm == self.algorithm:
            return self
        known = [each.algorithm for each in _known_schemas()]
        if algorithm in known:
            way_out = advice.format(agent=algorithm.upper(), algorithm=algorithm)
        else:
            way_out = f"This version has {', '.join(known)}."
        raise InputError(
            f"it is for the algorithm {short_repr(algorithm)}, and not for {self.class_name}. "
            + way_out
        )


SchemaLookup = Callable[[str | None], Schema]
"""Gives the schema of the algorithm that a file names. None asks for the caller's default."""


def _known_schemas() -> list[Schema]:
    return [schema for source in schema_sources for schema in source()]


def _only(owners: Sequence[Schema], feature: str) -> str:
    """Begin a sentence that says which algorithms have a feature, and how to choose them."""
    names = _listed([each.class_name for each in owners], "and")
    flag = f"--algo {_listed([each.algorithm for each in owners], 'or')}"
    if len(owners) == 1:
        return f"Only {names} has {feature}: use {names} ({flag})"
    return f"Only {names} have {feature}: use one of them ({flag})"


def _listed(words: Sequence[str], conjunction: str) -> str:
    """Join words as in `a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
