"""Match the names that a user types to the environments of a suite."""

import re
from collections.abc import Callable, Iterable

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.settings import references
from paceline.settings.request import identity


class EnvNameIndex:
    """Finds an environment by its whole name or by a shorter one: `pong` finds `ALE/Pong-v5`."""

    def __init__(self, suite_name: str, envs: Iterable[str]) -> None:
        self._suite_name = suite_name
        self._envs = list(envs)
        self._indexes: dict[Callable[[str], str], dict[str, list[str]]] = {}
        """For each way to normalise a name, strictest first, the environments by normal name."""
        for normalise in (
            references.with_absolute_path,
            identity,
            _last_part,
            _unversioned_last_part,
        ):
            index = self._indexes[normalise] = {}
            for env in self._envs:
                index.setdefault(normalise(env), []).append(env)

    def find(self, name: str) -> str:
        """Return the one environment that `name` stands for, or raise `InputError`."""
        has_version = _unversioned_last_part(name) != _last_part(name)
        for normalise, index in self._indexes.items():
            matches = index.get(normalise(name), [])
            if len(matches) > 1:
                raise InputError(
                    f"{short_repr(name)} could be {' or '.join(matches)}. Give it whole."
                )
            # A name with a version must not find another version of the environment.
            is_other_version = has_version and normalise is _unversioned_last_part
            if matches and not is_other_version:
                return matches[0]
        is_short = _short_name(name) == name
        hint = did_you_mean(name, map(_short_name, self._envs) if is_short else self._envs)
        raise InputError(
            f"The suite {self._suite_name} has no environment {short_repr(name)}.{hint}"
        )


def _own_name(env: str) -> str:
    """Turn `ALE/Pong-v5` into `Pong-v5`, and `mpe2.simple_v3:parallel_env` into `simple_v3`."""
    in_pettingzoo_style = re.search(r"(\w+_v\d+):(parallel_|raw_)?env$", env)
    return in_pettingzoo_style[1] if in_pettingzoo_style else re.split("[/:]", env)[-1]


def _short_name(env: str) -> str:
    """Turn `ALE/Pong-v5` into `Pong`."""
    return re.sub(r"[-_]v\d+$", "", _own_name(env))


def _last_part(env: str) -> str:
    """Turn `ALE/Pong-v5` into `pong-v5`."""
    return _own_name(env).casefold()


def _unversioned_last_part(env: str) -> str:
    """Turn `ALE/Pong-v5` into `pong`."""
    return _short_name(env).casefold()
