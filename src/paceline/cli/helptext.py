"""Lay out `--help` in two columns. Rich's tables would take a third of the time it is allowed."""

import textwrap
from typing import Any

_INDENT = 28
_MAX_WIDTH = 110


def print_panel(console: Any, options: Any, panel: Any) -> None:
    """A cyclopts help formatter."""
    if not panel.entries:
        return
    lines = [f"{panel.title}:"]
    for entry in panel.entries:
        label = "  " + ", ".join(entry.display_labels_with_metavar).replace(" STR", " VALUE")
        text = getattr(entry.description, "primary_renderable", entry.description)
        width = max(_INDENT + 20, min(options.max_width, _MAX_WIDTH))
        wrapped = textwrap.wrap(str(text or ""), width - _INDENT) or [""]
        if len(label) > _INDENT - 2:
            wrapped.insert(0, "")
        lines += [
            label.ljust(_INDENT) + wrapped[0],
            *(" " * _INDENT + each for each in wrapped[1:]),
        ]
    console.file.write("".join(f"{line.rstrip()}\n" for line in [*lines, ""]))
