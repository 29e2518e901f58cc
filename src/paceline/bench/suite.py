"""Suite files: environments, one budget, settings and their variants, reference scores."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any

import msgspec

from paceline.base.errors import InputError, brief, did_you_mean
from paceline.base.paths import as_path, slug
from paceline.base.text import read_text
from paceline.bench.references import SUITES, Reference, known_reference
from paceline.settings import references, yaml_text
from paceline.settings.config import by_plain_names
from paceline.settings.recipes import parse_recipe
from paceline.settings.request import identity
from paceline.settings.schema import FIELDS, Settings, parse_settings, to_plain
from paceline.settings.values import count, parse, real

MAX_RUNS = 10_000
_KEYS = ("envs", "steps", "seeds", "recipe", "settings", "variants", "references", "scale", "notes")
_SCORES = ("published", "published_std", "random", "human")
_DEFAULT_SEEDS = 3
_Indexes = dict[Callable[[str], str], dict[str, list[str]]]


class Variant(msgspec.Struct):
    recipe: str | None
    settings: dict[str, Any]
    """Those that are given, as a file holds them."""

    def with_(self, given: Mapping[str, Any]) -> "Variant":
        """`given` are settings as they were typed, perhaps with a `recipe`."""
        settings = {name: value for name, value in given.items() if name != "recipe"}
        if "seed" in settings:
            raise InputError("A suite sets each run's seed itself. Give seeds, their number.")
        plain = to_plain(Settings(**parse_settings(settings, also_known=("recipe",))))
        recipe = self.recipe if given.get("recipe") is None else parse_recipe(given["recipe"])
        return Variant(recipe, self.settings | {name: plain[name] for name in settings})


class Suite(msgspec.Struct):
    name: str
    envs: dict[str, Reference]
    steps: int
    seeds: int
    variants: dict[str, Variant]
    """A suite without any has one, named with the empty text."""
    scale: Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)] | None = None
    notes: list[str] = []

    def choose(self, wanted: object) -> list[str]:
        """The environments that `--env` names. `Pong` is enough for `ALE/Pong-v5`."""
        if wanted is None:
            return list(self.envs)
        names = wanted if isinstance(wanted, list | tuple) else str(wanted).split(",")
        chosen = set(self.find(name for each in names if (name := str(each).strip())))
        if not chosen:
            raise InputError(f"env={brief(wanted)} names no environment.")
        return [env for env in self.envs if env in chosen]

    def find(self, names: Iterable[str]) -> Iterator[str]:
        """The environment that each name stands for."""
        indexes: _Indexes = {
            each: {} for each in (references.portable, identity, _last_part, _bare)
        }
        for spelling, index in indexes.items():
            for env in self.envs:
                index.setdefault(spelling(env), []).append(env)
        return (self._find(name, indexes) for name in names)

    def _find(self, name: str, indexes: _Indexes) -> str:
        for spelling, index in indexes.items():
            found = index.get(spelling(name), [])
            if len(found) > 1:
                raise InputError(f"{brief(name)} could be {' or '.join(found)}. Give it whole.")
            if found and (spelling is not _bare or _bare(name) == _last_part(name)):
                return found[0]
        has_version = short_name(name) != name
        nearest = did_you_mean(name, self.envs if has_version else map(short_name, self.envs))
        raise InputError(f"The suite {self.name} has no environment {brief(name)}.{nearest}")


def short_name(env: str) -> str:
    return re.sub(r"-v\d+$", "", re.split("[/:]", env)[-1])


def _last_part(env: str) -> str:
    return re.split("[/:]", env)[-1].casefold()


def _bare(env: str) -> str:
    return short_name(env).casefold()


def folder_name(name: str) -> str:
    """Of an environment or a variant."""
    return slug(references.label(name), 100)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SUITES.glob("*.yaml"))


def read_suite(given: object) -> Suite:
    """A shipped suite by its name, or a file."""
    path = SUITES / f"{given}.yaml" if given in shipped_names() else as_path(given, "suite")
    if not path.exists() or path.is_dir():
        files = map(str, path.parent.glob("*.y*ml")) if os.access(path.parent, os.R_OK) else ()
        raise InputError(
            f"There is no suite {brief(str(given))}."
            + did_you_mean(given, [*shipped_names(), *files])
            + f" Give a YAML file, or one of {', '.join(shipped_names())}."
        )
    data = yaml_text.load_yaml(read_text(path, yaml_text.MAX_BYTES), str(path))
    try:
        is_namesake = path.stem in shipped_names() and path.parent != SUITES
        return _interpret(
            f"my-{path.stem}" if is_namesake else path.stem, _mapping("A suite", data)
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _interpret(name: str, data: dict[str, Any]) -> Suite:
    for key in data.keys() - _KEYS:
        hint = " Put it under `settings:`." if key in FIELDS and key != "seed" else ""
        raise InputError(
            f"A suite has no key {brief(key)}."
            + (hint or did_you_mean(key, _KEYS) or f" It has {', '.join(_KEYS)}.")
        )
    for key in ("envs", "steps"):
        if not data.get(key) and data.get(key) != 0:
            raise InputError(f"A suite needs `{key}:`.")
    envs = [references.portable(each) for each in _texts("envs", data["envs"])]
    require_apart("environments", envs)
    base = Variant(None, {}).with_({"recipe": data.get("recipe")})
    base = base.with_(_settings("settings", data.get("settings")))
    variants = {
        key: base.with_(_settings(f"The variant {brief(key)}", given))
        for key, given in _keyed("variants", data.get("variants")).items()
    }
    require_apart("variants", variants)
    suite = Suite(
        name,
        {env: known_reference(env) for env in envs},
        parse("steps", count(), data["steps"]),
        parse("seeds", count(1, MAX_RUNS), data.get("seeds", _DEFAULT_SEEDS)),
        variants or {"": base},
        parse_scale(data.get("scale")),
        _texts("notes", data.get("notes") or []),
    )
    given, keys = _keyed("references", data.get("references")), dict[str, str]()
    found = suite.find(_texts("The names under references", list(given)))
    for env, (key, scores) in zip(found, given.items(), strict=True):
        if keys.setdefault(env, key) != key:
            raise InputError(f"references has {env} twice, as {keys[env]} and {key}. Keep one.")
        suite.envs[env] = _reference(suite.envs[env], _mapping(f"references of {key}", scores))
    return suite


def _settings(what: str, value: Any) -> dict[str, Any]:
    settings = _mapping(what, value)
    if "steps" in settings:
        raise InputError(f"{what} sets steps, but a suite has one budget, at the top of its file.")
    return settings


def _reference(known: Reference, given: dict[str, Any]) -> Reference:
    for key in given.keys() - _SCORES:
        raise InputError(
            f"There is no reference score {brief(key)}, only {', '.join(_SCORES)}."
            + did_you_mean(key, _SCORES)
        )
    scores: dict[str, Any] = {key: parse(key, real(), value) for key, value in given.items()}
    if "published" in scores:  # What is known of another published score says nothing of this one.
        scores = dict.fromkeys(("published_std", "steps", "recipe")) | scores
    return msgspec.structs.replace(known, **scores)


def parse_scale(value: Any) -> list[float] | None:
    if value is None:
        return None
    ends = [parse("scale", real(), each) for each in value] if isinstance(value, list) else []
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"scale={brief(value)} is not valid: it must be [lowest, highest].")
    return ends


def _keyed(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{what} must hold `name: value` lines, but holds {brief(value)}.")
    return {str(key): each for key, each in (value or {}).items()}


def _mapping(what: str, value: Any) -> dict[str, Any]:
    return by_plain_names(_keyed(what, value))


def _texts(what: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) and each.strip() and "\0" not in each for each in items):
        raise InputError(f"{what} must be a list of texts, but it is {brief(value)}.")
    return [each.strip() for each in items]


def require_apart(what: str, names: Iterable[str]) -> None:
    """Each needs a folder of its own, also where file names have no case."""
    seen: dict[str, str] = {}
    for name in names:
        if not name or (folder := folder_name(name).casefold()) in seen:
            other = seen[folder] if name else ""
            raise InputError(f"The {what} {brief(other)} and {brief(name)} need different names.")
        seen[folder] = name
