"""Rewrite the generated parts of settings.md from the settings' definition: `make docs`."""

from pathlib import Path

from paceline.algorithms.table import all_schemas
from paceline.settings.fields import Group

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- `make docs` writes the rest of this page. -->"


def recipe_lines(schemas):
    lines = [
        "## Recipes",
        "",
        "| Recipe | For | Where it differs from the defaults below |",
        "|---|---|---|",
    ]
    owners = {}
    for schema in schemas:
        for name, recipe in schema.recipes.items():
            changes = ", ".join(f"`{key}: {str(value).lower()}`" for key, value in recipe.items())
            owners.setdefault((name, changes), []).append(schema)
    for (name, changes), each in owners.items():
        lines.append(f"| `{name}` | {names_of(each, schemas)} | {changes or 'Nowhere.'} |")
    return lines


def group_lines(group, schemas):
    """A setting has a row for each of its meanings, with the algorithms for which it has that."""
    owners = {}
    for schema in schemas:
        for name, field in schema.fields.items():
            if field.group == group:
                owners.setdefault((name, field.description), []).append(schema)
    is_common = all(each == schemas for each in owners.values())
    order = [name for name, _ in owners]
    rows = [["Setting", "For", "Default", "Meaning"], ["---"] * 4]
    for (name, meaning), each in sorted(owners.items(), key=lambda item: order.index(item[0][0])):
        rows.append([f"`{name}`", names_of(each, schemas), defaults_of(name, each), meaning])
    if is_common:
        rows = [[name, *rest] for name, _, *rest in rows]
    return ["", f"## {group}", "", *(f"| {' | '.join(row)} |" for row in rows)]


def defaults_of(name, schemas):
    owners = {}
    for schema in schemas:
        owners.setdefault(f"`{schema.fields[name].default_text}`", []).append(schema)
    if len(owners) == 1:
        return next(iter(owners))
    return "; ".join(f"{names_of(each, schemas)} {default}" for default, each in owners.items())


def names_of(some, schemas):
    return "All" if some == schemas else ", ".join(schema.class_name for schema in some)


def page():
    schemas = all_schemas()
    lines = recipe_lines(schemas)
    for group in Group:
        lines += group_lines(group, schemas)
    written = PAGE.read_text().partition(MARK)[0]
    return "\n".join([written + MARK, "", *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
