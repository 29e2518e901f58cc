"""A suite's variants: the algorithm, the recipe and the settings of each.

What stands at the top of a suite's file is shared by its variants, which may differ in `algo`.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError, short_repr
from paceline.settings.schema import UNNAMED_ALGORITHM, Schema


class Variant(msgspec.Struct, omit_defaults=True):
    """One way to train, which is run on every environment of the suite."""

    recipe: str | None
    settings: dict[str, Any]
    """Only the settings that were given, as plain values that a file can hold."""
    algo: str = UNNAMED_ALGORITHM

    @property
    def schema(self) -> Schema:
        return schema_of(self.algo)

    def updated(self, given: Mapping[str, Any]) -> "Variant":
        """Return a copy with more settings, as the user typed them. They may include `recipe`."""
        settings = {name: value for name, value in given.items() if name != "recipe"}
        if "seed" in settings:
            raise InputError("A suite sets each run's seed itself. Give seeds, their number.")
        if "algo" in settings:
            raise InputError("algo is not a setting. Put it at the top, or in a variant.")
        schema = self.schema
        plain = schema.plain(schema.parse(settings, also_known=("recipe", "algo")))
        recipe = (
            self.recipe if given.get("recipe") is None else schema.parse_recipe(given["recipe"])
        )
        return Variant(recipe, self.settings | {name: plain[name] for name in settings}, self.algo)


def stated_algorithms(shared: Any, own: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The algorithm that the file gives each variant: its `own`, or else the `shared` one."""
    default = schema_of(shared).algorithm
    return {name: schema_of(given.get("algo") or default).algorithm for name, given in own.items()}


def make_variants(
    stated: Mapping[str, str],
    algo: Any,
    recipe: Any,
    settings: Mapping[str, Any],
    own: Mapping[str, Mapping[str, Any]],
) -> dict[str, Variant]:
    """Combine what the variants share with what each has of its `own`.

    Args:
        stated: Each variant's algorithm, according to the file.
        algo: The algorithm that replaces those, or None.
        recipe: It applies to the algorithms that have it. The others take their default recipes.
        settings: They apply to every variant, so every variant's algorithm must have them.
    """
    algorithms = dict(stated)
    if algo is not None:
        if len(set(stated.values())) > 1:
            raise InputError("Its variants differ in their algorithms. Leave --algo out.")
        algorithms = dict.fromkeys(stated, schema_of(algo).algorithm)
    schemas = [schema_of(each) for each in dict.fromkeys([*algorithms.values(), *stated.values()])]
    recipe = _shared_recipe(recipe, schemas)
    bases = {
        name: Variant(recipe if recipe in schema_of(each).recipes else None, {}, each)
        for name, each in algorithms.items()
    }
    variants = all_updated(bases, settings)
    for name, given in own.items():
        if stated[name] != algorithms[name]:
            advice = f"The file is for {stated[name].upper()}. If it is meant for this algorithm, "
            advice += f"put `algo: {algorithms[name]}` at its top."
            _refuse_two_meanings({*settings, *given}, schemas, advice)
        with _naming_variant(name, bases):
            variants[name] = variants[name].updated(
                {key: value for key, value in given.items() if key != "algo"}
            )
    return variants


def all_updated(variants: Mapping[str, Variant], given: Mapping[str, Any]) -> dict[str, Variant]:
    """Give every variant the same settings, as the user typed them."""
    advice = "Set it in the variants that it is meant for."
    _refuse_two_meanings(given, [each.schema for each in variants.values()], advice)
    updated = {}
    for name, variant in variants.items():
        with _naming_variant(name, variants, " What only some variants take belongs in those."):
            updated[name] = variant.updated(given)
    return updated


def _shared_recipe(recipe: Any, schemas: list[Schema]) -> str | None:
    """Check that at least one of the algorithms has the recipe."""
    if recipe is None:
        return None
    owners = [each for each in schemas if str(recipe).strip().lower() in each.recipes]
    return (owners or schemas)[0].parse_recipe(recipe)


def _refuse_two_meanings(names: Iterable[str], schemas: list[Schema], advice: str) -> None:
    """SB3's `n_steps` is one name for two settings, and a value for one would ruin the other."""
    meanings = {each.fields["n_steps"].description for each in schemas if "n_steps" in each.fields}
    if "n_steps" in names and len(meanings) > 1:
        raise InputError(
            "n_steps is the length of a rollout for PPO, but that of a return for SAC, TD3 and "
            f"DQN. {advice}"
        )


@contextlib.contextmanager
def _naming_variant(name: str, variants: Mapping[str, Variant], advice: str = "") -> Iterator[None]:
    """If the variants differ in their algorithms, say which of them an error is about."""
    try:
        yield
    except InputError as error:
        if len({each.algo for each in variants.values()}) == 1:
            raise
        raise InputError(f"For the variant {short_repr(name)}: {error}{advice}") from None
