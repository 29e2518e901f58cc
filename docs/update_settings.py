"""Rewrite the generated parts of settings.md from the settings' definition: `make docs`."""

import itertools
from pathlib import Path

from paceline.settings.recipes import RECIPES
from paceline.settings.schema import FIELDS, default_text

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- `make docs` writes the rest of this page. -->"


def page():
    lines = ["## Recipes", "", "| Recipe | Where it differs from the defaults below |", "|---|---|"]
    for name, recipe in RECIPES.items():
        changes = ", ".join(f"`{key}: {str(value).lower()}`" for key, value in recipe.items())
        lines.append(f"| `{name}` | {changes or 'Nowhere.'} |")
    for group, names in itertools.groupby(FIELDS, lambda name: FIELDS[name].metadata["group"]):
        lines += ["", f"## {group}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        for name in names:
            description = FIELDS[name].metadata["description"]
            lines.append(f"| `{name}` | `{default_text(name)}` | {description} |")
    written = PAGE.read_text().partition(MARK)[0]
    return "\n".join([written + MARK, "", *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
