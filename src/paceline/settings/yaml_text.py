"""YAML as people write it: `1e-4` is a number, and a repeated key is an error."""

import re
import unicodedata
from itertools import pairwise
from typing import Any

import yaml

from paceline.base.errors import InputError, brief

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 20_000
_MAX_CHARACTERS = 4 * MAX_BYTES

_INT, _FLOAT, _BOOL, _TEXT, _MERGE = (
    f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "str", "merge")
)
_REPLACED = (_INT, _FLOAT, "tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:value")
# YAML 1.1 reads 1e-4 as text, 010 as 8 and 1:30 as 90. These follow Python instead.
_INT_PATTERN = re.compile(r"[-+]?\d[\d_]{0,99}$", re.ASCII)
_FLOAT_PATTERN = re.compile(
    r"[-+]?((\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?|\.inf)$|\.nan$", re.ASCII | re.IGNORECASE
)


_SPACES = str.maketrans("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "  ")


class _Loader(yaml.SafeLoader):
    """Scans tabs and no-break spaces as spaces. Inside a text they stay what they are."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0] not in _REPLACED]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str) -> None:
        self._text, self._with_tabs = text, text.translate(_SPACES) + "\0"
        super().__init__(self._with_tabs[:-1].replace("\t", " "))

    def prefix(self, length: int = 1) -> str:
        return self._text[self.index : self.index + length]

    def scan_block_scalar_indentation(self) -> Any:
        """A tab after the first line's indentation is part of the text."""
        scanned, self.buffer = self.buffer, self._with_tabs
        indentation = super().scan_block_scalar_indentation()
        self.buffer = scanned
        return indentation

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        before = "" if self.flow_level else self._text[self.index - self.column : self.index]
        if "\t" in before and before.isspace() and self.index < len(self._text):
            raise ValueError(f"line {self.line + 1} is indented with a tab. Use spaces")


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would read as a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _construct_tuple(loader: Any, node: Any) -> tuple[Any, ...]:
    return tuple(loader.construct_sequence(node, deep=True))


for _class in (_Loader, _Dumper):
    _class.add_implicit_resolver(_INT, _INT_PATTERN, list("-+0123456789"))
    _class.add_implicit_resolver(_FLOAT, _FLOAT_PATTERN, list("-+.0123456789"))
_Loader.add_constructor(_INT, lambda _, node: int(node.value.replace("_", "")))
_Loader.add_constructor("!tuple", _construct_tuple)
_Dumper.add_representer(
    tuple, lambda dumper, items: dumper.represent_sequence("!tuple", items, True)
)


def load_yaml(text: str, source: str) -> Any:
    """Parse one document. `source` names it in errors."""
    try:
        _check_depth(text, source)
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _check_tree(node, loader, source)
        return loader.construct_document(node)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{source} is not valid YAML: {where}{cause}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        # PyYAML lets the built-in errors out when a tag does not fit its value: `!!int x`.
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}.") from None


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1000)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.")


def _too_many(source: str) -> InputError:
    return InputError(f"{source} holds more than {MAX_VALUES:,} values.")


def _check_depth(text: str, source: str) -> None:
    """Refuse deep nesting before the recursive part of the parser meets it."""
    depth = 0
    for number, event in enumerate(yaml.parse(text, _Loader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        if number > 2 * MAX_VALUES:
            raise _too_many(source)


def _check_tree(root: yaml.Node, loader: _Loader, source: str) -> None:
    """Apply the limits with aliases expanded, and refuse repeated keys."""
    pending, seen, characters = [(root, 0)], 0, 0
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        children = node.value if isinstance(node, yaml.CollectionNode) else []
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in children], loader, source)
            children = [each for pair in children for each in pair]
        elif isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        else:
            _check_commas(children, source)
        if characters > _MAX_CHARACTERS:
            raise InputError(f"{source} holds more than {_MAX_CHARACTERS:,} characters of text.")
        seen += len(children)
        if seen > MAX_VALUES:
            raise _too_many(source)
        pending += [(child, depth + 1) for child in children]


def _check_commas(items: list[yaml.Node], source: str) -> None:
    """`[1,024]` is hardly meant as 1 and 24."""
    for first, second in pairwise(items):
        if (
            first.tag == second.tag == _INT
            and second.start_mark.index == first.end_mark.index + 1
            and re.fullmatch(r"[-+]?[1-9]\d*,0\d\d", text := f"{first.value},{second.value}")
        ):
            raise InputError(
                f"{source} has {text} on line {first.start_mark.line + 1}. Write numbers without "
                "commas, and a space after the comma between two."
            )


def _check_keys(keys: list[yaml.Node], loader: Any, source: str) -> None:
    """Keys are the same if they look it, or if a dict takes them to be, as `1` and `1.0`."""
    lines: dict[object, int] = {}
    for key in keys:
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            if key.tag == _BOOL and key.value.lower() not in ("true", "false"):
                key.tag = _TEXT  # As keys, `on` and `no` are names.
            line = key.start_mark.line + 1
            forms = {key.value if key.style else unicodedata.normalize("NFC", key.value)}
            forms |= {loader.construct_object(key)} if key.tag in (_INT, _FLOAT, _BOOL) else set()
            for first in filter(None, map(lines.get, forms)):
                raise InputError(
                    f"{source} sets {brief(key.value)} twice, on lines {first} and {line}. "
                    "Keep one."
                )
            lines |= dict.fromkeys(forms, line)
