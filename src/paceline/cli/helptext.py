"""Lay out `--help` in two columns. Rich's tables would do that too, but they are slow."""

import re
import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

_INDENT = 28
_MAX_WIDTH = 110
_TYPE_NAME = re.compile(r"(?<!,) [^ ,]+")
"""Matches the type that cyclopts prints after a flag, such as the STR in `--steps STR`."""


def print_panel(console: Any, options: Any, panel: Any) -> None:
    """Print one group of commands or flags. cyclopts calls this as its help formatter."""
    entries = []
    for entry in panel.entries:
        label = _TYPE_NAME.sub(" VALUE", ", ".join(entry.display_labels_with_metavar))
        text = getattr(entry.description, "primary_renderable", entry.description)
        entries.append((label, str(text or "")))
    if entries:
        console.file.write(panel_text(panel.title, entries))


def panel_text(title: str, entries: Iterable[tuple[str, str]]) -> str:
    """Lay out pairs of a label and a description. A long label gets a line of its own."""
    lines = [f"{title}:"]
    width = max(_INDENT + 20, min(shutil.get_terminal_size().columns, _MAX_WIDTH))
    for label, text in entries:
        wrapped = textwrap.wrap(text, width - _INDENT, break_on_hyphens=False) or [""]
        if len(label) > _INDENT - 4:
            wrapped.insert(0, "")
        lines += [
            f"  {label}".ljust(_INDENT) + wrapped[0],
            *(" " * _INDENT + each for each in wrapped[1:]),
        ]
    return "".join(f"{line.rstrip()}\n" for line in [*lines, ""])
