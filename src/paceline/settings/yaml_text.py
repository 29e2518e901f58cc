"""Read and write YAML with PyYAML, adjusted to what people mean by a file of settings.

Unlike plain PyYAML, this reads numbers as Python does, takes tabs and no-break spaces for spaces,
keeps tuples, refuses repeated keys and `[1,024]`, and limits the size of what a file expands to.
"""

import copy
import functools
import re
import unicodedata
from itertools import pairwise
from typing import Any

import yaml

from paceline.base.errors import InputError, short_repr

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000
_MAX_CHARACTERS = 4 * MAX_BYTES

_INT_TAG = "tag:yaml.org,2002:int"
_FLOAT_TAG = "tag:yaml.org,2002:float"
_BOOL_TAG = "tag:yaml.org,2002:bool"
_STRING_TAG = "tag:yaml.org,2002:str"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_TUPLE_TAG = "!tuple"
_MLAGENTS_TAG_PREFIX = "tag:yaml.org,2002:python/object/apply:mlagents.trainers.settings."
# PyYAML's rules for these tags are dropped. Numbers get the rules below; dates and `=` stay text.
_DROPPED_TAGS = (_INT_TAG, _FLOAT_TAG, "tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")
# YAML 1.1 reads 1e-4 as text, 010 as 8 and 1:30 as 90. These patterns follow Python instead.
_INT_PATTERN = re.compile(r"[-+]?\d[\d_]{0,99}$", re.ASCII)
_FLOAT_PATTERN = re.compile(
    r"[-+]?((\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?|\.inf)$|\.nan$", re.ASCII | re.IGNORECASE
)
_NO_BREAK_SPACES = str.maketrans("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "  ")
_TOP_LEVEL_KEY = re.compile(r"^(?=\w+:)", re.MULTILINE)
_MAX_CACHED_CHARACTERS = 16 * 1024


class _Loader(yaml.SafeLoader):
    """Treats tabs and no-break spaces as spaces, except inside a string, which keeps them.

    PyYAML scans a copy of the text in which they are spaces, and takes each token's characters
    from the same positions of the original.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first_character: [(tag, pattern) for tag, pattern in rules if tag not in _DROPPED_TAGS]
        for first_character, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str) -> None:
        with_tabs = text.translate(_NO_BREAK_SPACES)
        self._original = text
        self._buffer_with_tabs = with_tabs + "\0"  # PyYAML ends its buffer with a zero.
        super().__init__(with_tabs.replace("\t", " "))

    def prefix(self, length: int = 1) -> str:
        """PyYAML calls this to take the next `length` characters for a token."""
        return self._original[self.index : self.index + length]

    def scan_block_scalar_indentation(self) -> Any:
        """In a `|` or `>` block, a tab after the first line's indentation is part of the string."""
        buffer_with_spaces = self.buffer
        self.buffer = self._buffer_with_tabs
        indentation = super().scan_block_scalar_indentation()
        self.buffer = buffer_with_spaces
        return indentation

    def scan_to_next_token(self) -> None:
        """Refuse a tab as indentation, because its width is ambiguous."""
        super().scan_to_next_token()
        is_inside_brackets = self.flow_level > 0
        if is_inside_brackets or self.index >= len(self._original):
            return
        line_so_far = self._original[self.index - self.column : self.index]
        if "\t" in line_so_far and line_so_far.isspace():
            raise ValueError(f"line {self.line + 1} is indented with a tab. Use spaces")


class _Dumper(yaml.SafeDumper):
    """Writes no aliases, and quotes the strings that `_Loader` would read as numbers."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _construct_int(_loader: Any, node: Any) -> int:
    return int(node.value.replace("_", ""))


def _construct_tuple(loader: Any, node: Any) -> tuple[Any, ...]:
    return tuple(loader.construct_sequence(node, deep=True))


def _construct_behaviors(loader: Any, node: Any) -> Any:
    """ML-Agents 0.25 wrote its behaviours as a Python object, whose entries are in `dictitems`."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if key.value == "dictitems":
                return loader.construct_object(value, deep=True)
    return {}


def _represent_tuple(dumper: _Dumper, items: tuple[Any, ...]) -> yaml.Node:
    return dumper.represent_sequence(_TUPLE_TAG, items, flow_style=True)


for _class in (_Loader, _Dumper):
    _class.add_implicit_resolver(_INT_TAG, _INT_PATTERN, list("-+0123456789"))
    _class.add_implicit_resolver(_FLOAT_TAG, _FLOAT_PATTERN, list("-+.0123456789"))
_Loader.add_constructor(_INT_TAG, _construct_int)
_Loader.add_constructor(_TUPLE_TAG, _construct_tuple)
for _name in ("DefaultTrainerDict", "TrainerSettings.DefaultTrainerDict"):
    _Loader.add_constructor(_MLAGENTS_TAG_PREFIX + _name, _construct_behaviors)
_Dumper.add_representer(tuple, _represent_tuple)


def load_yaml(text: str, source: str) -> Any:
    """Parse one YAML document. `source` names it in errors."""
    try:
        _check_events(text, source)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_nodes(root, loader, source)
        return loader.construct_document(root)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        raise InputError(f"{source} is not valid YAML: {where}{cause}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        # PyYAML raises built-in errors when a tag does not fit its value, as in `!!int x`.
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}.") from None


def load_dumped_yaml(text: str, source: str) -> Any:
    """Do what `load_yaml` does, but quickly for the many files that `dump_yaml` wrote for runs.

    Those have most of their lines in common, so each top-level entry is parsed once and cached.
    """
    before_first_key, *entries = _TOP_LEVEL_KEY.split(text)
    has_anchor = "&" in text
    if before_first_key or not entries or has_anchor or len(text) > _MAX_CACHED_CHARACTERS:
        return load_yaml(text, source)
    parts = [part for part in map(_load_entry, entries) if isinstance(part, dict)]
    data = {key: copy.deepcopy(value) for part in parts for key, value in part.items()}
    is_one_key_each = len(data) == len(entries) == len(parts) == sum(map(len, parts))
    return data if is_one_key_each else load_yaml(text, source)


@functools.lru_cache(maxsize=2048)
def _load_entry(text: str) -> Any:
    try:
        return load_yaml(text, "An entry")
    except InputError:  # The caller then reads the whole file, which gives the right line number.
        return None


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1000)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.")


def _too_many_values(source: str) -> InputError:
    return InputError(f"{source} holds more than {MAX_VALUES:,} values.")


def _check_events(text: str, source: str) -> None:
    """Apply the limits to the flat stream of events, before PyYAML recurses to build a tree."""
    depth = 0
    for index, event in enumerate(yaml.parse(text, _Loader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        if index > 2 * MAX_VALUES:  # A value makes at most two events: its start and its end.
            raise _too_many_values(source)


def _check_nodes(root: yaml.Node, loader: _Loader, source: str) -> None:
    """Apply the limits to the tree with its aliases expanded, and check each mapping and list."""
    pending = [(root, 0)]
    n_values = 0
    n_characters = 0
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        if isinstance(node, yaml.MappingNode):
            keys = [key for key, _ in node.value if _is_ordinary_key(key)]
            _keep_words_as_strings(keys)
            _refuse_repeated_keys(keys, loader, source)
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            children = node.value
            _refuse_thousands_separators(children, source)
        else:
            children = []
            n_characters += len(node.value)
        if n_characters > _MAX_CHARACTERS:
            raise InputError(f"{source} holds more than {_MAX_CHARACTERS:,} characters of text.")
        n_values += len(children)
        if n_values > MAX_VALUES:
            raise _too_many_values(source)
        pending += [(child, depth + 1) for child in children]


def _refuse_thousands_separators(items: list[yaml.Node], source: str) -> None:
    """YAML reads `[1,024]` as the two numbers 1 and 24, which is unlikely to be what was meant."""
    for first, second in pairwise(items):
        if first.tag != _INT_TAG or second.tag != _INT_TAG:
            continue
        has_only_a_comma_between = second.start_mark.index == first.end_mark.index + 1
        text = f"{first.value},{second.value}"
        if has_only_a_comma_between and re.fullmatch(r"[-+]?[1-9]\d*,0\d\d", text):
            raise InputError(
                f"{source} has {text} on line {first.start_mark.line + 1}. Write numbers without "
                "commas, and a space after the comma between two."
            )


def _is_ordinary_key(key: yaml.Node) -> bool:
    """Whether a key is a single value, other than the `<<` that merges in another mapping."""
    return isinstance(key, yaml.ScalarNode) and key.tag != _MERGE_TAG


def _keep_words_as_strings(keys: list[yaml.ScalarNode]) -> None:
    """Make the keys `on`, `off`, `yes` and `no` strings, which YAML 1.1 reads as booleans."""
    for key in keys:
        if key.tag == _BOOL_TAG and key.value.lower() not in ("true", "false"):
            key.tag = _STRING_TAG


def _refuse_repeated_keys(keys: list[yaml.ScalarNode], loader: Any, source: str) -> None:
    """Two keys are the same if they look alike, or if they are equal as numbers, like 1 and 1.0."""
    first_lines: dict[object, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        is_quoted = bool(key.style)
        identities = [key.value if is_quoted else unicodedata.normalize("NFC", key.value)]
        if key.tag in (_INT_TAG, _FLOAT_TAG, _BOOL_TAG):
            identities.append(loader.construct_object(key))
        for identity in identities:
            if identity in first_lines:
                raise InputError(
                    f"{source} sets {short_repr(key.value)} twice, on lines "
                    f"{first_lines[identity]} and {line}. Keep one."
                )
            first_lines[identity] = line
