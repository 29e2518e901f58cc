"""Consume the keys of a trainer file, and keep account of what becomes of each."""

from collections.abc import Callable, Mapping
from typing import Any

from paceline.base.errors import InputError, did_you_mean, short_repr
from paceline.base.text import printable
from paceline.settings.mlagents.layouts import Keys
from paceline.settings.schema import Schema
from paceline.settings.values import parse

Row = tuple[str, str]
"""A key with its value, and the setting that it became."""


class Reader:
    def __init__(self, keys: Keys, schema: Schema) -> None:
        self.schema = schema
        self.remaining = {key: value for key, value in keys.items() if value is not None}
        self.settings: dict[str, Any] = {}
        self.rows: list[Row] = []
        self._known_keys: list[str] = []
        self._last_taken = ""

    def take(self, key: str, parser: Callable[[Any], Any], default: Any) -> Any:
        """Remove `key` and return its parsed value, or return `default` if the file lacks it."""
        self._known_keys.append(key)
        is_given = key in self.remaining
        value = parse(key, parser, self.remaining.pop(key)) if is_given else default
        self._last_taken = f"{key.removeprefix('reward_signals.')}: {_as_text(value)}"
        if not is_given:
            self._last_taken += " (default)"
        return value

    def add_row(self, name: str, value: Any) -> None:
        """Record that the key which was taken last became `name = value`."""
        self.rows.append((self._last_taken, f"{name} = {_as_text(value)}"))

    def set(self, setting: str, value: Any) -> None:
        """Store a setting, and record that it came from the key which was taken last."""
        self.settings[setting] = parse(setting, self.schema.fields[setting].parser, value)
        self.add_row(setting, value)

    def rename(self, key: str, setting: str, default: Any) -> None:
        """Take a key that is a setting under another name. With no value, leave the setting be."""
        value = self.take(key, self.schema.fields[setting].parser, default)
        if value is not None:
            self.set(setting, value)

    def unused_keys(self, reasons: Mapping[str, tuple[str, ...]]) -> dict[str, list[str]]:
        """Sort the remaining keys by why they are not used, and refuse any that is unknown.

        In `reasons`, a name that ends in a dot stands for all the keys of that section.
        """
        by_reason = {}
        unexplained = list(self.remaining)
        for reason, names in reasons.items():
            sections = tuple(name for name in names if name.endswith("."))
            found = [key for key in unexplained if key in names or key.startswith(sections)]
            if found:
                by_reason[reason] = found
                unexplained = [key for key in unexplained if key not in found]
        if unexplained:
            key = unexplained[0]
            known = [*self._known_keys, *(name for names in reasons.values() for name in names)]
            hint = " Pass it as a flag." if key in self.schema.fields else did_you_mean(key, known)
            raise InputError(
                f"{short_repr(key)} is not a key of ML-Agents' {self.schema.class_name} that "
                f"paceline knows.{hint}"
            )
        return by_reason


def as_table(rows: list[Row]) -> list[str]:
    width = max((len(source) for source, _ in rows), default=0)
    return [f"  {source:<{width}}  ->  {result}" for source, result in rows]


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else printable(str(value))
