"""Read a suite's file: its environments, its budget, its settings and their variants."""

import os
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal

import msgspec

from paceline.algorithms.table import all_schemas, schema_of
from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.paths import as_path, slug
from paceline.base.text import read_text
from paceline.bench.planning.env_names import EnvNameIndex
from paceline.bench.planning.reference_scores import (
    SUITES_FOLDER,
    Published,
    ReferenceScores,
    shipped_scores,
)
from paceline.bench.planning.variants import Variant, make_variants, stated_algorithms
from paceline.settings import references, yaml_text
from paceline.settings.config import by_plain_names
from paceline.settings.values import choice, count, parse, real

MAX_RUNS = 10_000
_KEYS = (
    "envs",
    "steps",
    "seeds",
    "algo",
    "recipe",
    "settings",
    "variants",
    "references",
    "scale",
    "score",
    "notes",
)
_SCORE_KEYS = ("published", "published_std", "random", "human", "algo")
_DEFAULT_SEEDS = 3


class Suite(msgspec.Struct):
    name: str
    envs: dict[str, ReferenceScores]
    steps: int
    seeds: int
    variants: dict[str, Variant]
    """If the file names no variants, there is a single one, whose name is the empty string."""
    scale: Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)] | None = None
    """The returns that count as 0 and as 1 in the aggregates."""
    notes: list[str] = []
    score: Literal["training", "evaluation"] = "training"
    """Whether a run's score is from its last training episodes, or from its last evaluation."""

    def choose(self, wanted: object) -> list[str]:
        """Return the environments that `--env` names, in the suite's order. None names them all."""
        if wanted is None:
            return list(self.envs)
        items = wanted if isinstance(wanted, list | tuple) else str(wanted).split(",")
        names = [str(item).strip() for item in items]
        index = EnvNameIndex(self.name, self.envs)
        chosen = {index.find(name) for name in names if name}
        if not chosen:
            raise InputError(f"env={short_repr(wanted)} names no environment.")
        return [env for env in self.envs if env in chosen]


def folder_name(name: str) -> str:
    """Return the name of the folder for a suite, an environment or a variant."""
    return slug(references.label(name), 100)


def require_distinct_folders(what: str, names: Iterable[str]) -> None:
    """Refuse names that would share a folder, even if only on a file system that ignores case."""
    names_by_folder: dict[str, str] = {}
    for name in names:
        folder = folder_name(name).casefold()
        if not name or folder in names_by_folder:
            other = names_by_folder[folder] if name else ""
            raise InputError(
                f"The {what} {short_repr(other)} and {short_repr(name)} need different names."
            )
        names_by_folder[folder] = name


def shipped_names() -> list[str]:
    """Return the names of the suites that come with paceline."""
    return sorted(path.stem for path in SUITES_FOLDER.glob("*.yaml"))


def read_suite(given: object, algo: str | None = None) -> Suite:
    """Read a shipped suite by its name, or the user's own from its path.

    `algo` replaces the algorithm that the file is for.
    """
    shipped = shipped_names()
    path = SUITES_FOLDER / f"{given}.yaml" if given in shipped else as_path(given, "suite")
    if not path.exists() or path.is_dir():
        files = map(str, path.parent.glob("*.y*ml")) if os.access(path.parent, os.R_OK) else ()
        raise InputError(
            f"There is no suite {short_repr(str(given))}."
            + did_you_mean(given, [*shipped, *files])
            + f" Give a YAML file, or one of {', '.join(shipped)}."
        )
    data = yaml_text.load_yaml(read_text(path, yaml_text.MAX_BYTES), str(path))
    name = path.stem
    if name in shipped and path.parent != SUITES_FOLDER:
        name = f"my-{name}"  # Its results must not pass for those of the shipped suite.
    try:
        return _parse_suite(name, _parse_fields("A suite", data), algo)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_suite(name: str, data: dict[str, Any], algo: str | None) -> Suite:
    _check_keys(data)
    envs = [references.with_absolute_path(env) for env in _parse_texts("envs", data["envs"])]
    require_distinct_folders("environments", envs)
    own = {
        key: _given_settings(f"The variant {short_repr(key)}", given)
        for key, given in _parse_mapping("variants", data.get("variants")).items()
    }
    require_distinct_folders("variants", own)
    own = own or {"": {}}
    stated = stated_algorithms(data.get("algo"), own)
    settings = _given_settings("settings", data.get("settings"))
    suite = Suite(
        name=name,
        envs={env: shipped_scores(env) for env in envs},
        steps=parse("steps", count(), data["steps"]),
        seeds=parse("seeds", count(1, MAX_RUNS), data.get("seeds", _DEFAULT_SEEDS)),
        variants=make_variants(stated, algo, data.get("recipe"), settings, own),
        scale=parse_scale(data.get("scale")),
        notes=_parse_texts("notes", data.get("notes") or []),
        score=parse_score(data.get("score", "training")),
    )
    _apply_references(
        suite, _parse_mapping("references", data.get("references")), set(stated.values())
    )
    return suite


def _check_keys(data: dict[str, Any]) -> None:
    unknown = [key for key in data if key not in _KEYS]
    if unknown:
        key = unknown[0]
        if any(key in schema.fields for schema in all_schemas()) and key != "seed":
            hint = " Put it under `settings:`."
        else:
            hint = did_you_mean(key, _KEYS) or f" It has {', '.join(_KEYS)}."
        raise InputError(f"A suite has no key {short_repr(key)}.{hint}")
    for key in ("envs", "steps"):
        if not data.get(key) and data.get(key) != 0:  # A 0 is refused later, as a bad value.
            raise InputError(f"A suite needs `{key}:`.")


def _given_settings(what: str, value: Any) -> dict[str, Any]:
    settings = _parse_fields(what, value)
    if "steps" in settings:
        raise InputError(f"{what} sets steps, but a suite has one budget, at the top of its file.")
    return settings


def _apply_references(suite: Suite, given: dict[str, Any], algorithms: Collection[str]) -> None:
    """Put the scores under `references:` in place of the shipped ones of the file's algorithms."""
    names = _parse_texts("The names under references", list(given))
    index = EnvNameIndex(suite.name, suite.envs)
    keys_by_env: dict[str, str] = {}
    for name, (key, scores) in zip(names, given.items(), strict=True):
        env = index.find(name)
        if env in keys_by_env:
            first_key = keys_by_env[env]
            raise InputError(f"references has {env} twice, as {first_key} and {key}. Keep one.")
        keys_by_env[env] = key
        fields = _parse_fields(f"references of {key}", scores)
        suite.envs[env] = _updated_scores(suite.envs[env], fields, algorithms)


def _updated_scores(
    shipped: ReferenceScores, given: dict[str, Any], algorithms: Collection[str]
) -> ReferenceScores:
    unknown = [key for key in given if key not in _SCORE_KEYS]
    if unknown:
        raise InputError(
            f"There is no reference score {short_repr(unknown[0])}, only {', '.join(_SCORE_KEYS)}."
            + did_you_mean(unknown[0], _SCORE_KEYS)
        )
    algo = given.pop("algo", None)
    scores: dict[str, Any] = {key: parse(key, real(), value) for key, value in given.items()}
    published = {key: scores.pop(key) for key in list(scores) if key.startswith("published")}
    updated = msgspec.structs.replace(shipped, **scores)
    if not published:
        return updated
    if algo is None and len(algorithms) > 1:
        raise InputError(
            "The variants differ in their algorithms, so a published score must say whose it is. "
            f"Add such as `algo: {min(algorithms)}` beside it."
        )
    algo = schema_of(algo or min(algorithms)).algorithm
    if "published" not in published:  # The score is still the shipped one, with its protocol.
        old = shipped.for_algorithm(algo)
        published |= {"published": old.published, "steps": old.steps, "recipe": old.recipe}
    return updated.with_published(algo, Published(**published))


def parse_score(value: Any) -> Any:
    return parse("score", choice("training", "evaluation", eval="evaluation"), value)


def parse_scale(value: Any) -> list[float] | None:
    if value is None:
        return None
    bounds = [parse("scale", real(), item) for item in value] if isinstance(value, list) else []
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise InputError(f"scale={short_repr(value)} is not valid: it must be [lowest, highest].")
    return bounds


def _parse_mapping(what: str, value: Any) -> dict[str, Any]:
    """Read a mapping whose keys are names of the user's choice. It may be empty."""
    if not isinstance(value, dict | None):
        raise InputError(f"{what} must hold `name: value` lines, but holds {short_repr(value)}.")
    return {str(key): item for key, item in (value or {}).items()}


def _parse_fields(what: str, value: Any) -> dict[str, Any]:
    """Read a mapping whose keys are paceline's names, so that `n-epochs` is `n_epochs`."""
    return by_plain_names(_parse_mapping(what, value))


def _parse_texts(what: str, value: Any) -> list[str]:
    """Read a list of strings. A single string counts as a list of one."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and item.strip() and "\0" not in item for item in items):
        raise InputError(f"{what} must be a list of texts, but it is {short_repr(value)}.")
    return [item.strip() for item in items]
