"""Lay out `--help` in two columns. Rich's tables would take a third of the time it is allowed."""

import re
import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

_INDENT = 28
_MAX_WIDTH = 110
_TYPES = re.compile(r"(?<!,) [^ ,]+")


def print_panel(console: Any, options: Any, panel: Any) -> None:
    """A cyclopts help formatter."""
    entries = []
    for entry in panel.entries:
        label = _TYPES.sub(" VALUE", ", ".join(entry.display_labels_with_metavar))
        text = getattr(entry.description, "primary_renderable", entry.description)
        entries.append((label, str(text or "")))
    if entries:
        console.file.write(panel_text(panel.title, entries))


def panel_text(title: str, entries: Iterable[tuple[str, str]]) -> str:
    lines = [f"{title}:"]
    width = max(_INDENT + 20, min(shutil.get_terminal_size().columns, _MAX_WIDTH))
    for label, text in entries:
        wrapped = textwrap.wrap(text, width - _INDENT) or [""]
        if len(label) > _INDENT - 4:
            wrapped.insert(0, "")
        lines += [
            f"  {label}".ljust(_INDENT) + wrapped[0],
            *(" " * _INDENT + each for each in wrapped[1:]),
        ]
    return "".join(f"{line.rstrip()}\n" for line in [*lines, ""])
